/* The resource limits of each process, under the names that prlimit(1) has for them. */
#include "tool/query/table.h"

#include <sys/resource.h>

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

/* Less 1, "unlimited" is the largest number, and none of those that SQLite cannot hold is a limit.
 */
#define LIMIT_CELL(stored) CELL_IF((stored)-1 <= INT64_MAX, cell_integer((stored)-1))

#define LIMIT_COLUMNS(X)                                                   \
    X(resource, TEXT, cell_text(NAMES[row->resource]))                     \
    X(soft, INTEGER, LIMIT_CELL(row->process->limits.soft[row->resource])) \
    X(hard, INTEGER, LIMIT_CELL(row->process->limits.hard[row->resource])) \
    X(pid, INTEGER, cell_integer(row->process->pid))                       \
    X(process_id, INTEGER, cell_integer(row->process->index + 1))

QUERY_TABLE(limits, struct limit_row, LIMIT_COLUMNS,
            "The last resource limits of each process, such as 'nofile'. NULL is unlimited.")

static bool limits_read(struct rows *rows, G_GNUC_UNUSED GError **error)
{
    for (guint i = 0; i < rows->recording->processes->len; i++) {
        const struct process *process = rows->recording->processes->pdata[i];
        for (int resource = 0; resource < RESOURCE_COUNT; resource++) {
            if (scope_has_process(rows->scope, process) && process->limits.known >> resource & 1)
                limits_row(rows, &(struct limit_row){process, resource});
        }
    }
    return true;
}
