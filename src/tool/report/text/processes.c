/* The processes, and how each ended. */
#include "tool/analysis/order.h"
#include "tool/report/text/section.h"

enum {
    COMMAND_MAX_COLUMNS = 120
};

static const struct column COLUMNS[] = {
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

/* The most interesting ones, in the recording's order. */
static GPtrArray *choose_processes(const struct report *report)
{
    GPtrArray *chosen = g_ptr_array_copy(report->summary->processes, NULL, NULL);
    g_ptr_array_sort(chosen, compare_interest);
    g_ptr_array_set_size(chosen, (int)MIN(chosen->len, report->limit));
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
    struct table *table = table_new(COLUMNS);
    for (size_t i = 0; i < shown; i++) {
        const struct process *process = chosen->pdata[i];
        g_autofree char *pid = g_strdup_printf("%u", process->pid);
        g_autofree char *fate = cell_fate(process);
        g_autofree char *command = text_cut(process->command, COMMAND_MAX_COLUMNS);
        TABLE_ADD(table, text_duration(process->cpu_ns).text,
                  text_duration(process->end_ns - process->start_ns).text, pid, fate, command);
    }
    section_end(report, page, table, count);
}

static void write_process(const struct process *process, struct json *json)
{
    json_begin_object(json);
    json_put_uint(json, "pid", process->pid);
    json_put_uint(json, "parent_pid", process->parent_pid);
    json_put_string(json, "name", process->name);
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
    json_put_uint(json, "kernel_ns", process->cpu_ns);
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
