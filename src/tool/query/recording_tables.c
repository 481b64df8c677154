/* The tables of what a recording knows without reading its events. */
#include "tool/analysis/frames.h"
#include "tool/analysis/loss_text.h"
#include "tool/analysis/zones.h"
#include "tool/query/table.h"

#include <sys/resource.h>

/* Defines the reader of a table that has a row for each element of an array, if `is_shown`. */
#define ARRAY_READER(name, row_type, array, is_shown)               \
    static bool name##_read(struct rows *rows, GError **error)      \
    {                                                               \
        (void)error;                                                \
        for (guint i = 0; i < rows->recording->array->len; i++) {   \
            const row_type *row = rows->recording->array->pdata[i]; \
            if (is_shown)                                           \
                name##_row(rows, row);                              \
        }                                                           \
        return true;                                                \
    }

#define THREAD_COLUMNS(X)                                                        \
    X(thread, TEXT, cell_text(row->name))                                        \
    X(tid, INTEGER, CELL_IF(!row->is_fiber, cell_integer(row->tid)))             \
    X(pid, INTEGER, cell_integer(row->process->pid))                             \
    X(thread_id, INTEGER, cell_integer(row->id))                                 \
    X(parent_id, INTEGER, CELL_IF(row->parent, cell_integer(row->parent->id)))   \
    X(process_id, INTEGER, cell_integer(row->process->index + 1))                \
    X(main, INTEGER, cell_integer(row->is_main))                                 \
    X(start_ns, INTEGER, cell_integer(row->start_ns))                            \
    X(end_ns, INTEGER, cell_integer(row->end_ns))                                \
    X(cpu_ns, INTEGER,                                                           \
      CELL_IF(!row->is_fiber && !scope_has_window_on(rows->scope, row->process), \
              cell_integer(row->cpu_ns)))                                        \
    X(fiber, INTEGER, cell_integer(row->is_fiber))

QUERY_TABLE(threads, struct thread, THREAD_COLUMNS,
            "Each thread and fiber, under its last name. thread_id is never reused; tid can be.")
ARRAY_READER(threads, struct thread, threads, scope_has_thread(rows->scope, row))

static const char *const FATES[] = {[FATE_RUNNING] = "running",
                                    [FATE_EXITED] = "exited",
                                    [FATE_EXECED] = "execed",
                                    [FATE_KILLED] = "killed"};

#define PROCESS_COLUMNS(X)                                                                        \
    X(process, TEXT, cell_text(row->name))                                                        \
    X(pid, INTEGER, cell_integer(row->pid))                                                       \
    X(process_id, INTEGER, cell_integer(row->index + 1))                                          \
    X(parent_pid, INTEGER, cell_integer(row->parent_pid))                                         \
    X(start_ns, INTEGER, cell_integer(row->start_ns))                                             \
    X(end_ns, INTEGER, cell_integer(row->end_ns))                                                 \
    X(start_unix_ns, INTEGER, cell_integer(rows->recording->start_unix_ns + row->start_ns))       \
    X(cpu_ns, INTEGER,                                                                            \
      CELL_IF(((const struct scoped_process *)row)->has_cpu, cell_integer(row->cpu_ns)))          \
    X(fate, TEXT, cell_text(FATES[row->fate]))                                                    \
    X(exit_status, INTEGER,                                                                       \
      CELL_IF(row->fate == FATE_EXITED && row->exit_status >= 0, cell_integer(row->exit_status))) \
    X(signal, INTEGER,                                                                            \
      CELL_IF(row->fate == FATE_KILLED && row->signal, cell_integer(row->signal)))                \
    X(overwritten_events, INTEGER, cell_integer(row->overwritten_events))                         \
    X(executable, TEXT, cell_text(row->executable))                                               \
    X(command, TEXT, cell_text(row->command))                                                     \
    X(host, TEXT, cell_text(row->host))                                                           \
    X(settings, TEXT, cell_text(row->settings))

QUERY_TABLE(processes, struct process, PROCESS_COLUMNS,
            "Each process, and again after each exec. fate is 'running', 'exited', 'execed' or "
            "'killed'.")

static bool processes_read(struct rows *rows, G_GNUC_UNUSED GError **error)
{
    for (guint i = 0; i < rows->recording->processes->len; i++) {
        const struct process *process = rows->recording->processes->pdata[i];
        struct scoped_process shown = scope_clip(rows->scope, process);
        if (scope_has_process(rows->scope, process) &&
            scope_overlaps(rows->scope, process->start_ns, process->end_ns))
            processes_row(rows, &shown.process);
    }
    return true;
}

struct crash_row {
    const struct crash *crash;
    const char *stack;
};

#define CRASH_COLUMNS(X)                                                                          \
    X(process, TEXT, cell_text(row->crash->process->name))                                        \
    X(pid, INTEGER, cell_integer(row->crash->process->pid))                                       \
    X(signal, TEXT, cell_text(row->crash->signal_name))                                           \
    X(code, TEXT, cell_text(row->crash->code))                                                    \
    X(function, TEXT, cell_text(crash_culprit(row->crash)->function->name))                       \
    X(cause, TEXT, cell_text(row->crash->cause))                                                  \
    X(thread, TEXT, CELL_IF(row->crash->thread, cell_text(row->crash->thread->name)))             \
    X(tid, INTEGER, cell_integer(row->crash->tid))                                                \
    X(time_ns, INTEGER, cell_integer(row->crash->time_ns))                                        \
    X(address, UNSIGNED, CELL_IF(row->crash->has_address, cell_integer(row->crash->address)))     \
    X(sender_pid, INTEGER, CELL_IF(row->crash->has_sender, cell_integer(row->crash->sender_pid))) \
    X(thread_id, INTEGER, CELL_IF(row->crash->thread, cell_integer(row->crash->thread->id)))      \
    X(handled, INTEGER, cell_integer(row->crash->was_handled))                                    \
    X(process_id, INTEGER, cell_integer(row->crash->process->index + 1))                          \
    X(stack, TEXT, cell_take(g_strdup(row->stack)))

QUERY_TABLE(crashes, struct crash_row, CRASH_COLUMNS,
            "Each fault that a process did not recover from, with the faulting thread's own stack.")

static bool crashes_read(struct rows *rows, G_GNUC_UNUSED GError **error)
{
    for (guint i = 0; i < rows->recording->processes->len; i++) {
        const struct process *process = rows->recording->processes->pdata[i];
        for (const struct crash *crash = process->crash; crash; crash = crash->next) {
            g_autoptr(GString) stack = g_string_new(NULL);
            folded_append(stack, crash->stack);
            if (scope_has_crash(rows->scope, crash))
                crashes_row(rows, &(struct crash_row){crash, stack->str});
        }
    }
    return true;
}

#define MODULE_COLUMNS(X)                                                \
    X(module, TEXT, cell_text(row->name))                                \
    X(path, TEXT, cell_text(row->path))                                  \
    X(build_id, TEXT, CELL_IF(*row->build_id, cell_text(row->build_id))) \
    X(found, INTEGER, cell_integer(row->was_found))

QUERY_TABLE(modules, struct module, MODULE_COLUMNS,
            "Loaded programs and libraries. found is 0 if one could not be read for names.")
ARRAY_READER(modules, struct module, modules, true)

#define LOSS_COLUMNS(X)                                                        \
    X(thread, TEXT, CELL_IF(row->thread, cell_text(row->thread->name)))        \
    X(cause, TEXT, cell_text(loss_cause_name(row->cause)))                     \
    X(records, INTEGER, cell_integer(row->records))                            \
    X(pid, INTEGER, cell_integer(row->process->pid))                           \
    X(thread_id, INTEGER, CELL_IF(row->thread, cell_integer(row->thread->id))) \
    X(advice, TEXT, cell_text(loss_advice(row->cause, row->process)))

QUERY_TABLE(loss, struct loss, LOSS_COLUMNS,
            "What could not be recorded. thread is NULL where it is not known.")
ARRAY_READER(loss, struct loss, losses, scope_has_loss(rows->scope, row))

struct loss_step_row {
    const struct loss *loss;
    const struct thread *thread;
    const struct loss_step *step;
};

#define LOSS_STEP_COLUMNS(X)                                            \
    X(thread, TEXT, CELL_IF(row->thread, cell_text(row->thread->name))) \
    X(cause, TEXT, cell_text(loss_cause_name(row->loss->cause)))        \
    X(time_ns, INTEGER, cell_integer(row->step->time_ns))               \
    X(records, INTEGER, cell_integer(row->step->records))               \
    X(total, INTEGER, cell_integer(row->step->total))                   \
    X(pid, INTEGER, cell_integer(row->loss->process->pid))              \
    X(thread_id, INTEGER, CELL_IF(row->thread, cell_integer(row->thread->id)))

QUERY_TABLE(loss_steps, struct loss_step_row, LOSS_STEP_COLUMNS,
            "Each time that more loss was found: how much, and the running total.")

static bool loss_steps_read(struct rows *rows, G_GNUC_UNUSED GError **error)
{
    for (guint i = 0; i < rows->recording->losses->len; i++) {
        const struct loss *loss = rows->recording->losses->pdata[i];
        for (uint32_t step = 0; step < loss->step_count && scope_has_loss(rows->scope, loss);
             step++)
            loss_steps_row(rows, &(struct loss_step_row){loss, loss->thread, &loss->steps[step]});
    }
    return true;
}

#define NOTICE_COLUMNS(X) X(text, TEXT, cell_text(row))

QUERY_TABLE(notices, char, NOTICE_COLUMNS, "What else is missing, and any damage to the file.")
ARRAY_READER(notices, char, notices, true)

#define SITE_TOTAL_COLUMNS(X)                                            \
    X(name, TEXT, cell_text(row->site->name))                            \
    X(calls, INTEGER, cell_integer(row->calls))                          \
    X(total_ns, INTEGER, cell_integer(row->total_ns))                    \
    X(max_ns, INTEGER, cell_integer(row->max_ns))                        \
    X(pid, INTEGER, cell_integer(row->process->pid))                     \
    X(category, TEXT, cell_text(row->site->category->name))              \
    X(file, TEXT, CELL_IF(*row->site->file, cell_text(row->site->file))) \
    X(line, INTEGER, CELL_IF(row->site->line, cell_integer(row->site->line)))

QUERY_TABLE(site_totals, struct site_total, SITE_TOTAL_COLUMNS,
            "The totals, apart for each process and place in the source.")
ARRAY_READER(site_totals, struct site_total, totals, scope_has_process(rows->scope, row->process))

/* The resource limits of each process, under the names that prlimit(1) has for them. */

static const char *const NAMES[RESOURCE_COUNT] = {
    [RLIMIT_AS] = "as",
    [RLIMIT_CORE] = "core",
    [RLIMIT_CPU] = "cpu",
    [RLIMIT_DATA] = "data",
    [RLIMIT_FSIZE] = "fsize",
    [RLIMIT_LOCKS] = "locks",
    [RLIMIT_MEMLOCK] = "memlock",
    [RLIMIT_MSGQUEUE] = "msgqueue",
    [RLIMIT_NICE] = "nice",
    [RLIMIT_NOFILE] = "nofile",
    [RLIMIT_NPROC] = "nproc",
    [RLIMIT_RSS] = "rss",
    [RLIMIT_RTPRIO] = "rtprio",
    [RLIMIT_RTTIME] = "rttime",
    [RLIMIT_SIGPENDING] = "sigpending",
    [RLIMIT_STACK] = "stack",
};

struct limit_row {
    const struct process *process;
    int resource;
};

/* Subtracting 1 makes "unlimited" the largest number. Values too large for SQLite count as
 * unlimited.
 */
#define LIMIT_CELL(stored) CELL_IF((stored)-1 <= INT64_MAX, cell_integer((stored)-1))

#define LIMIT_COLUMNS(X)                                                    \
    X(resource, TEXT, cell_text(NAMES[row->resource]))                      \
    X(soft, INTEGER, LIMIT_CELL(row->process->limits->soft[row->resource])) \
    X(hard, INTEGER, LIMIT_CELL(row->process->limits->hard[row->resource])) \
    X(pid, INTEGER, cell_integer(row->process->pid))                        \
    X(process_id, INTEGER, cell_integer(row->process->index + 1))

QUERY_TABLE(limits, struct limit_row, LIMIT_COLUMNS,
            "The last resource limits of each process, such as 'nofile'. NULL is unlimited.")

static bool limits_read(struct rows *rows, G_GNUC_UNUSED GError **error)
{
    for (guint i = 0; i < rows->recording->processes->len; i++) {
        const struct process *process = rows->recording->processes->pdata[i];
        for (int resource = 0; resource < RESOURCE_COUNT; resource++) {
            if (scope_has_process(rows->scope, process) && process->limits &&
                process->limits->known >> resource & 1)
                limits_row(rows, &(struct limit_row){process, resource});
        }
    }
    return true;
}

/* The tables of totals by name. */

/* Without records, nothing in the statistics changes when they are read. */
static struct cell cell_percentile(const struct zone_stats *zone, double percent)
{
    return CELL_IF(zone->histogram_calls > 0,
                   cell_integer(zone_stats_percentile((struct zone_stats *)zone, percent)));
}

#define TOTAL_COLUMNS(X)                                                       \
    X(name, TEXT, cell_text(row->name))                                        \
    X(calls, INTEGER, cell_integer(row->calls))                                \
    X(total_ns, INTEGER, cell_integer(row->total_ns))                          \
    X(average_ns, REAL, cell_real((double)row->total_ns / (double)row->calls)) \
    X(max_ns, INTEGER, cell_integer(row->max_ns))                              \
    X(histogram_calls, INTEGER, cell_integer(row->histogram_calls))            \
    X(p50_ns, INTEGER, cell_percentile(row, 50))                               \
    X(p90_ns, INTEGER, cell_percentile(row, 90))                               \
    X(p99_ns, INTEGER, cell_percentile(row, 99))                               \
    X(p999_ns, INTEGER, cell_percentile(row, 99.9))

QUERY_TABLE(totals, struct zone_stats, TOTAL_COLUMNS,
            "Exact calls and time for each name, over the whole run. Percentiles need a histogram: "
            "set NAME.histogram=on.")

static GArray *totals_by_name(const struct rows *rows)
{
    struct scope scope = SCOPE_ALL;
    scope.processes = rows->scope->processes;
    GArray *zones = zones_new(rows->recording);
    zones_rank(zones, rows->recording, &scope);
    return zones;
}

static bool totals_read(struct rows *rows, GError **error)
{
    (void)error;
    g_autoptr(GArray) zones = totals_by_name(rows);
    for (guint i = 0; i < zones->len; i++)
        totals_row(rows, &g_array_index(zones, struct zone_stats, i));
    return true;
}

struct named_bucket {
    const char *name;
    struct total_bucket bucket;
};

#define HISTOGRAM_COLUMNS(X)                                       \
    X(name, TEXT, cell_text(row->name))                            \
    X(duration_ns, INTEGER, cell_integer(row->bucket.duration_ns)) \
    X(calls, INTEGER, cell_integer(row->bucket.calls))

QUERY_TABLE(histograms, struct named_bucket, HISTOGRAM_COLUMNS,
            "How many calls took duration_ns, within 1%, over the whole run.")

static bool histograms_read(struct rows *rows, GError **error)
{
    (void)error;
    g_autoptr(GArray) zones = totals_by_name(rows);
    for (guint i = 0; i < zones->len; i++) {
        const struct zone_stats *zone = &g_array_index(zones, struct zone_stats, i);
        for (guint j = 0; zone->buckets && j < zone->buckets->len; j++) {
            struct named_bucket row = {zone->name,
                                       g_array_index(zone->buckets, struct total_bucket, j)};
            histograms_row(rows, &row);
        }
    }
    return true;
}
