/* The first lines of every report: what ran, and how much CPU time there is to explain. */
#include "analysis/view/view.h"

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

static void print_window(const struct survey *survey, struct page *page)
{
    const struct filter *filter = &survey->scope.filter;
    int64_t duration_ns = survey->recording->duration_ns;
    page_print(page, "", "From %s to %s of %s", text_duration(MAX(filter->from_ns, 0)).text,
               text_duration(MIN(filter->to_ns, duration_ns)).text,
               text_duration(duration_ns).text);
}

/* A process stores the kernel's count about once a second, and when it ends in good order. */
static bool kernel_count_is_final(const struct survey *survey)
{
    for (guint i = 0; i < survey->processes->len; i++) {
        const struct process *process = survey->processes->pdata[i];
        if (process->fate == FATE_RUNNING || process->fate == FATE_KILLED)
            return false;
    }
    return true;
}

static void print_cpu(const struct survey *survey, struct page *page)
{
    g_autoptr(GString) line = g_string_new("CPU time: ");
    uint64_t kernel_ns;
    if (survey_kernel_cpu(survey, &kernel_ns) && kernel_ns > 0)
        g_string_append_printf(line, "%s%s by the kernel's count, ",
                               kernel_count_is_final(survey) ? "" : "at least ",
                               text_duration(kernel_ns).text);
    if (survey->samples == 0)
        g_string_append(line, "no samples");
    else
        g_string_append_printf(line, "%s in %s sample%s", text_duration(survey->cpu->total).text,
                               text_count(survey->samples).text, survey->samples == 1 ? "" : "s");
    size_t fibers = 0;
    for (guint i = 0; i < survey->threads->len; i++)
        fibers += g_array_index(survey->threads, struct thread_cpu, i).thread->is_fiber;
    size_t threads = survey->threads->len - fibers;
    if (threads > 1)
        g_string_append_printf(line, " from %s threads", text_count(threads).text);
    if (fibers > 0)
        g_string_append_printf(line, " %s %s fiber%s", threads > 1 ? "and" : "from",
                               text_count(fibers).text, fibers == 1 ? "" : "s");
    page_print(page, "", "%s", line->str);
}

static void print_header(const struct report *report, struct page *page)
{
    const struct survey *survey = report->survey;
    if (survey->recording->summed_processes > 0) {
        page_print(page, "", "%s", ((const struct process *)survey->processes->pdata[0])->name);
    } else if (survey->processes->len > 0) {
        struct process first = join_images(survey->processes);
        print_command(&first, page);
    }
    if (scope_has_window(&survey->scope))
        print_window(survey, page);
    if (survey->parts & SURVEY_CPU)
        print_cpu(survey, page);
}

static void write_header(const struct report *report, struct json *json)
{
    const struct survey *survey = report->survey;
    json_put_uint(json, "start_unix_ns", survey->recording->start_unix_ns);
    json_put_int(json, "duration_ns", survey->recording->duration_ns);

    json_put_object(json, "cpu");
    json_put_uint(json, "sampled_ns", survey->cpu->total);
    uint64_t kernel_ns;
    bool is_counted = survey_kernel_cpu(survey, &kernel_ns);
    json_put_uint_or_null(json, "kernel_ns", is_counted, kernel_ns);
    json_put_uint(json, "samples", survey->samples);
    json_put_uint(json, "unwound_samples", survey->unwound_samples);
    json_end_object(json);
}

const struct view VIEW_HEADER = {0, print_header, write_header};
