/* The first lines of every report: what ran, and how much CPU time there is to explain. */
#include "tool/report/text/section.h"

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
    g_autofree char *command = text_cut(*process->command ? process->command : process->name, room);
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
    if (summary->samples == 0)
        g_string_append(line, "no samples");
    else
        g_string_append_printf(line, "%s in %s sample%s", text_duration(summary->cpu->total).text,
                               text_count(summary->samples).text, summary->samples == 1 ? "" : "s");
    size_t fibers = 0;
    for (guint i = 0; i < summary->threads->len; i++)
        fibers += g_array_index(summary->threads, struct thread_cpu, i).thread->is_fiber;
    size_t threads = summary->threads->len - fibers;
    if (threads > 1)
        g_string_append_printf(line, " from %s threads", text_count(threads).text);
    if (fibers > 0)
        g_string_append_printf(line, " %s %s fiber%s", threads > 1 ? "and" : "from",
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
        print_command(&first, page);
    }
    if (scope_has_window(&summary->scope))
        print_window(summary, page);
    if (summary->parts & SUMMARY_CPU)
        print_cpu(summary, page);
}

static void write_header(const struct report *report, struct json *json)
{
    const struct summary *summary = report->summary;
    json_put_uint(json, "start_unix_ns", summary->recording->start_unix_ns);
    json_put_int(json, "duration_ns", summary->recording->duration_ns);

    json_put_object(json, "cpu");
    json_put_uint(json, "sampled_ns", summary->cpu->total);
    uint64_t kernel_ns;
    bool is_counted = summary_kernel_cpu(summary, &kernel_ns);
    json_put_uint_or_null(json, "kernel_ns", is_counted, kernel_ns);
    json_put_uint(json, "samples", summary->samples);
    json_put_uint(json, "unwound_samples", summary->unwound_samples);
    json_end_object(json);
}

const struct report_section REPORT_HEADER = {0, print_header, write_header};
