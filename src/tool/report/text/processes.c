/* The sections on what ran: the header, processes, threads and their resource usage. */
#include "tool/analysis/fibers.h"
#include "tool/analysis/frames.h"
#include "tool/analysis/order.h"
#include "tool/report/text/section.h"

/* The first lines of every report: what ran, and how much CPU time there is to explain. */

enum {
    COMMAND_MAX_COLUMNS = 100
};

static void print_command(const struct process *process, struct page *page)
{
    g_autofree char *fate = cell_fate(process);
    g_autofree char *ending = g_strdup_printf(
        "%s after %s", fate, text_duration(process->end_ns - process->start_ns).text);
    size_t columns = MIN(page->columns, COMMAND_MAX_COLUMNS);
    size_t room = MAX(columns - MIN(columns, text_width(ending) + 2), columns / 4);
    bool is_typed = *process->command && process->title == process->name;
    g_autofree char *command = text_cut(is_typed ? process->command : process->title, room);
    page_print(page, "", "%s: %s", command, ending);
}

/* A program that execs, as `env` and `sh -c` do, ends as its last image. The first is shown as it
 * was typed, with the end of the last. */
static struct process join_images(const GPtrArray *processes)
{
    struct process joined = *(const struct process *)processes->pdata[0];
    for (guint i = 1; i < processes->len && joined.fate == FATE_EXECED; i++) {
        const struct process *next = processes->pdata[i];
        if (next->pid != joined.pid)
            continue;
        joined.end_ns = next->end_ns;
        joined.fate = next->fate;
        joined.exit_status = next->exit_status;
        joined.signal = next->signal;
        joined.crash = next->crash;
    }
    return joined;
}

static void print_window(const struct summary *summary, struct page *page)
{
    const struct filter *filter = &summary->scope.filter;
    int64_t duration_ns = summary->recording->duration_ns;
    page_print(page, "", "From %s to %s of %s", text_duration(MAX(filter->from_ns, 0)).text,
               text_duration(MIN(filter->to_ns, duration_ns)).text,
               text_duration(duration_ns).text);
}

/* A process stores the kernel's count about once a second, and when it ends in good order. */
static bool kernel_count_is_final(const struct summary *summary)
{
    for (guint i = 0; i < summary->processes->len; i++) {
        const struct process *process = summary->processes->pdata[i];
        if (process->fate == FATE_RUNNING || process->fate == FATE_KILLED)
            return false;
    }
    return true;
}

static void print_cpu(const struct summary *summary, struct page *page)
{
    g_autoptr(GString) line = g_string_new("CPU time: ");
    uint64_t kernel_ns;
    if (summary_kernel_cpu(summary, &kernel_ns) && kernel_ns > 0)
        g_string_append_printf(line, "%s%s by the kernel's count, ",
                               kernel_count_is_final(summary) ? "" : "at least ",
                               text_duration(kernel_ns).text);
    const struct lens *lens = summary->recording->lens;
    uint64_t samples = lens ? lens->cpu_samples : summary->samples;
    if (samples == 0)
        g_string_append(line, "no samples");
    else
        g_string_append_printf(line, "%s in %s sample%s",
                               text_duration(summary_sampled_cpu(summary)).text,
                               text_count(samples).text, samples == 1 ? "" : "s");
    const char *from = "from";
    uint64_t threads = 0;
    uint64_t fibers = 0;
    for (guint i = 0; i < summary->threads->len; i++) {
        const struct thread *thread = g_array_index(summary->threads, struct thread_cpu, i).thread;
        *(thread->is_fiber ? &fibers : &threads) += thread->folded_count ?: 1;
        if (thread->folded_count && scope_has_window(&summary->scope))
            from = "from at most";
    }
    if (threads > 1)
        g_string_append_printf(line, " %s %s threads", from, text_count(threads).text);
    if (fibers > 0)
        g_string_append_printf(line, " %s %s fiber%s", threads > 1 ? "and" : from,
                               text_count(fibers).text, fibers == 1 ? "" : "s");
    page_print(page, "", "%s", line->str);
}

static void print_header(const struct report *report, struct page *page)
{
    const struct summary *summary = report->summary;
    if (summary->recording->summed_processes > 0) {
        page_print(page, "", "%s", ((const struct process *)summary->processes->pdata[0])->name);
    } else if (summary->processes->len > 0) {
        struct process first = join_images(summary->processes);
        struct scoped_process shown = scope_clip(&summary->scope, &first);
        print_command(&shown.process, page);
    }
    if (scope_has_window(&summary->scope))
        print_window(summary, page);
    if (summary->parts & SUMMARY_CPU)
        print_cpu(summary, page);
    REPORT_LENS.print(report, page);
}

static void write_header(const struct report *report, struct json *json)
{
    const struct summary *summary = report->summary;
    json_put_uint(json, "start_unix_ns", summary->recording->start_unix_ns);
    int64_t from_ns = MAX(summary->scope.filter.from_ns, 0);
    int64_t to_ns = MIN(summary->scope.filter.to_ns, summary->recording->duration_ns);
    json_put_int(json, "from_ns", from_ns);
    json_put_int(json, "to_ns", to_ns);
    json_put_int(json, "duration_ns", to_ns - from_ns);

    json_put_object(json, "cpu");
    json_put_uint(json, "sampled_ns", summary->cpu->total);
    uint64_t kernel_ns;
    bool is_counted =
        summary_kernel_cpu(summary, &kernel_ns) && !recording_has_focus(summary->recording);
    json_put_uint_or_null(json, "kernel_ns", is_counted, kernel_ns);
    json_put_uint(json, "samples", summary->samples);
    json_put_uint(json, "unwound_samples", summary->unwound_samples);
    json_end_object(json);
    REPORT_LENS.write(report, json);
}

const struct report_section REPORT_HEADER = {0, print_header, write_header};

/* The processes, and how each ended. */

enum {
    ROW_COMMAND_MAX_COLUMNS = 120
};

static const struct column PROCESS_COLUMNS[] = {
    {"CPU", COLUMN_NUMBER}, {"Elapsed", COLUMN_NUMBER}, {"PID", COLUMN_NUMBER},
    {"End", COLUMN_TEXT},   {"Command", COLUMN_TEXT},   {0},
};

static const char *const FATE_NAMES[] = {
    [FATE_RUNNING] = "running",
    [FATE_EXITED] = "exited",
    [FATE_EXECED] = "execed",
    [FATE_KILLED] = "killed",
};

/* One crash among a build's thousand processes must not fall below the limit. */
static int compare_interest(const void *left, const void *right)
{
    const struct process *a = *(const struct process *const *)left;
    const struct process *b = *(const struct process *const *)right;
    return order_descending(a->fate == FATE_KILLED, b->fate == FATE_KILLED)
               ?: order_descending(a->cpu_ns, b->cpu_ns);
}

static int compare_indexes(const void *left, const void *right)
{
    return order_ascending((*(const struct process *const *)left)->index,
                           (*(const struct process *const *)right)->index);
}

static void keep_most_interesting(GPtrArray *chosen, size_t limit)
{
    g_ptr_array_sort(chosen, compare_interest);
    g_ptr_array_set_size(chosen, (int)MIN(chosen->len, limit));
}

/* The most interesting ones, as struct scoped_process in the recording's order. */
static GPtrArray *choose_processes(const struct report *report)
{
    const struct summary *summary = report->summary;
    GPtrArray *chosen = g_ptr_array_new_with_free_func(g_free);
    for (guint i = 0; i < summary->processes->len; i++) {
        struct scoped_process shown = scope_clip(&summary->scope, summary->processes->pdata[i]);
        g_ptr_array_add(chosen, g_memdup2(&shown, sizeof shown));
        if (chosen->len / 2 > report->limit)
            keep_most_interesting(chosen, report->limit);
    }
    keep_most_interesting(chosen, report->limit);
    g_ptr_array_sort(chosen, compare_indexes);
    return chosen;
}

static void print_processes(const struct report *report, struct page *page)
{
    size_t count = report->summary->processes->len;
    if (count == 1 && report->detail != DETAIL_FULL)
        return; /* the header has said it */
    g_autoptr(GPtrArray) chosen = choose_processes(report);
    size_t shown = section_begin(report, page, "Processes", count);
    struct table *table = table_new(PROCESS_COLUMNS);
    for (size_t i = 0; i < shown; i++) {
        const struct scoped_process *row = chosen->pdata[i];
        const struct process *process = &row->process;
        g_autofree char *pid = g_strdup_printf("%u", process->pid);
        g_autofree char *fate = cell_fate(process);
        g_autofree char *command = text_cut(process->command, ROW_COMMAND_MAX_COLUMNS);
        TABLE_ADD(table, row->has_cpu ? text_duration(process->cpu_ns).text : "unknown",
                  text_duration(process->end_ns - process->start_ns).text, pid, fate, command);
    }
    section_end(report, page, table, count);
}

static void write_process(const struct scoped_process *row, struct json *json)
{
    const struct process *process = &row->process;
    json_begin_object(json);
    json_put_uint(json, "pid", process->pid);
    json_put_uint(json, "parent_pid", process->parent_pid);
    json_put_string(json, "name", process->name);
    if (process->title != process->name)
        json_put_string(json, "title", process->title);
    json_put_string(json, "executable", process->executable);
    json_put_string(json, "command", process->command);
    json_put_string(json, "host", process->host);
    json_put_string(json, "settings", process->settings);
    json_put_double(json, "tick_ns", process->tick_ns);
    json_put_int(json, "start_ns", process->start_ns);
    json_put_int(json, "end_ns", process->end_ns);
    json_put_int(json, "events_from_ns", process->events_from_ns);
    json_put_int(json, "samples_from_ns", process->samples_from_ns);
    json_put_string(json, "fate", FATE_NAMES[process->fate]);
    json_put_uint_or_null(json, "exit_status",
                          process->fate == FATE_EXITED && process->exit_status >= 0,
                          process->exit_status);
    json_put_uint_or_null(json, "signal", process->fate == FATE_KILLED && process->signal != 0,
                          process->signal);
    json_put_uint_or_null(json, "kernel_ns", row->has_cpu, process->cpu_ns);
    json_put_uint_or_null(json, "rate_hz", process->lowest_rate_hz == process->rate_hz,
                          process->rate_hz);
    json_put_uint(json, "lowest_rate_hz", process->lowest_rate_hz);
    json_put_uint(json, "highest_rate_hz", process->rate_hz);
    json_put_uint(json, "overwritten_events", process->overwritten_events);
    json_end_object(json);
}

static void write_processes(const struct report *report, struct json *json)
{
    g_autoptr(GPtrArray) chosen = choose_processes(report);
    json_put_array(json, "processes");
    for (guint i = 0; i < chosen->len; i++)
        write_process(chosen->pdata[i], json);
    json_end_array(json);
}

const struct report_section REPORT_PROCESSES = {0, print_processes, write_processes};

/* The threads and fibers, busiest first. */

enum {
    SHOWN_CREATING_FRAMES = 3
};

static const struct column THREAD_COLUMNS[] = {
    {"Share", COLUMN_NUMBER},
    {"Time", COLUMN_NUMBER},
    {"Samples", COLUMN_NUMBER},
    {"Running", COLUMN_NUMBER},
    {"Parked", COLUMN_NUMBER},
    {"TID", COLUMN_NUMBER},
    {"Process", COLUMN_TEXT},
    {"Thread", COLUMN_TEXT},
    {"Created by", COLUMN_TEXT},
    {"In", COLUMN_CODE},
    {0},
};

/* "spawn < pool_start < main" */
static char *cell_creating_stack(const struct stack *stack)
{
    GString *text = g_string_new(NULL);
    for (int i = 0; stack && i < SHOWN_CREATING_FRAMES; i++, stack = stack->caller)
        g_string_append_printf(text, "%s%s", i > 0 ? " < " : "", stack->frame->function->name);
    return g_string_free(text, false);
}

/* They cover the fiber's whole life. */
static bool has_fiber_times(const struct summary *summary, const struct thread *thread)
{
    return thread->fiber_status != FIBER_UNKNOWN &&
           !scope_has_window_on(&summary->scope, thread->process);
}

static void print_threads(const struct report *report, struct page *page)
{
    const struct summary *summary = report->summary;
    if (summary->threads->len == 1 && report->detail != DETAIL_FULL)
        return;
    size_t shown = section_begin(report, page, "Threads by CPU time", summary->threads->len);
    struct table *table = table_new(THREAD_COLUMNS);
    for (size_t i = 0; i < shown; i++) {
        const struct thread_cpu *row = &g_array_index(summary->threads, struct thread_cpu, i);
        g_autofree char *tid =
            row->thread->is_fiber ? g_strdup("fiber") : g_strdup_printf("%u", row->thread->tid);
        bool has_times = has_fiber_times(summary, row->thread);
        bool has_origin = row->thread->parent && report->detail == DETAIL_FULL;
        g_autofree char *creation =
            cell_creating_stack(has_origin ? row->thread->creating_stack : NULL);
        TABLE_ADD(table, cell_cpu_share(report, row->sampled_ns).text,
                  row->samples > 0 ? text_duration(row->sampled_ns).text : "-",
                  text_count(row->samples).text,
                  has_times ? text_duration(row->thread->running_ns).text : "",
                  has_times ? text_duration(fiber_parked_ns(row->thread)).text : "", tid,
                  summary->processes->len > 1 ? row->thread->process->title : "", row->thread->name,
                  has_origin ? row->thread->parent->name : "", creation);
    }
    section_end(report, page, table, summary->threads->len);
}

static void write_origin(struct json *json, const struct thread *thread)
{
    json_put_uint_or_null(json, "parent_thread_id", thread->parent != NULL,
                          thread->parent ? thread->parent->id : 0);
    g_autoptr(GString) folded = g_string_new(NULL);
    if (thread->creating_stack)
        folded_append(folded, thread->creating_stack);
    json_put_string(json, "creating_stack", thread->creating_stack ? folded->str : NULL);
}

static void write_threads(const struct report *report, struct json *json)
{
    const struct summary *summary = report->summary;
    json_put_array(json, "threads");
    for (size_t i = 0; i < MIN(summary->threads->len, report->limit); i++) {
        const struct thread_cpu *row = &g_array_index(summary->threads, struct thread_cpu, i);
        json_begin_object(json);
        keys_of_thread(json, row->thread->process, row->thread);
        json_put_int(json, "start_ns", row->thread->start_ns);
        json_put_int(json, "end_ns", row->thread->end_ns);
        json_put_uint(json, "samples", row->samples);
        json_put_uint(json, "sampled_ns", row->sampled_ns);
        json_put_uint_or_null(json, "kernel_ns",
                              !scope_has_window_on(&summary->scope, row->thread->process) &&
                                  !row->thread->is_fiber,
                              row->thread->cpu_ns);
        write_origin(json, row->thread);
        bool has_times = has_fiber_times(summary, row->thread);
        json_put_bool(json, "fiber", row->thread->is_fiber);
        json_put_uint_or_null(json, "running_ns", has_times, row->thread->running_ns);
        json_put_uint_or_null(json, "parked_ns", has_times, fiber_parked_ns(row->thread));
        json_end_object(json);
    }
    json_end_array(json);
}

const struct report_section REPORT_THREADS = {SUMMARY_CPU, print_threads, write_threads};

/* What processes and threads used, over the time that their readings cover. */

static const struct column USAGE_COLUMNS[] = {
    {"User", COLUMN_NUMBER},   {"System", COLUMN_NUMBER},   {"Peak CPU", COLUMN_NUMBER},
    {"Faults", COLUMN_NUMBER}, {"Switches", COLUMN_NUMBER}, {"Max RSS", COLUMN_NUMBER},
    {"Over", COLUMN_NUMBER},   {"Of", COLUMN_TEXT},         {0},
};

static const char *const KEYS[USAGE_PROCESS_FIELDS] = {
    [USAGE_PERIOD_NS] = "period_ns",
    [USAGE_USER_NS] = "user_ns",
    [USAGE_SYSTEM_NS] = "system_ns",
    [USAGE_MINOR_FAULTS] = "minor_faults",
    [USAGE_MAJOR_FAULTS] = "major_faults",
    [USAGE_VOLUNTARY_SWITCHES] = "voluntary_switches",
    [USAGE_FORCED_SWITCHES] = "forced_switches",
    [USAGE_RESIDENT_BYTES] = "max_resident_bytes",
    [USAGE_ANONYMOUS_BYTES] = "max_anonymous_bytes",
};

static void add_usage_row(struct table *table, const struct usage_stats *stats)
{
    const uint64_t *of = stats->of;
    g_autofree char *peak = g_strdup_printf("%.0f%%", 100 * stats->peak_load);
    g_autofree char *name =
        stats->thread ? g_strdup_printf("thread %s (%u)", stats->thread->name, stats->thread->tid)
                      : g_strdup_printf("%s (%u)", stats->process->title, stats->process->pid);
    TABLE_ADD(table, text_duration((int64_t)of[USAGE_USER_NS]).text,
              text_duration((int64_t)of[USAGE_SYSTEM_NS]).text, peak,
              text_count(of[USAGE_MINOR_FAULTS] + of[USAGE_MAJOR_FAULTS]).text,
              text_count(of[USAGE_VOLUNTARY_SWITCHES] + of[USAGE_FORCED_SWITCHES]).text,
              of[USAGE_RESIDENT_BYTES] ? text_bytes(of[USAGE_RESIDENT_BYTES]).text : "",
              text_duration((int64_t)of[USAGE_PERIOD_NS]).text, name);
}

/* An overview has only the processes. */
static void print_usage(const struct report *report, struct page *page)
{
    g_autoptr(GPtrArray) rows = usage_summary_rank(report->summary->usage);
    size_t count = 0;
    while (count < rows->len && (report->detail == DETAIL_FULL ||
                                 !((const struct usage_stats *)rows->pdata[count])->thread))
        count++;
    size_t shown = section_begin(report, page, "Usage, from periodic readings", count);
    struct table *table = table_new(USAGE_COLUMNS);
    for (size_t i = 0; i < shown; i++)
        add_usage_row(table, rows->pdata[i]);
    section_end(report, page, table, count);
}

static void write_usage(const struct report *report, struct json *json)
{
    g_autoptr(GPtrArray) rows = usage_summary_rank(report->summary->usage);
    json_put_array(json, "usage");
    for (size_t i = 0; i < MIN(rows->len, report->limit); i++) {
        const struct usage_stats *stats = rows->pdata[i];
        json_begin_object(json);
        keys_of_thread(json, stats->process, stats->thread);
        json_put_double(json, "peak_load", stats->peak_load);
        for (int field = USAGE_PERIOD_NS; field < USAGE_PROCESS_FIELDS; field++)
            json_put_uint_or_null(json, KEYS[field],
                                  field < USAGE_THREAD_FIELDS || stats->of[field] != 0,
                                  stats->of[field]);
        json_end_object(json);
    }
    json_end_array(json);
}

const struct report_section REPORT_USAGE = {SUMMARY_USAGE, print_usage, write_usage};
