/* The table of periodic readings. */
#include "tool/query/table.h"

#define COUNT(X, name, field) X(name, INTEGER, cell_integer(row->of[field]))
#define LEVEL(X, name, field) \
    X(name, INTEGER, CELL_IF(row->of[field], cell_integer(row->of[field])))

#define USAGE_COLUMNS(X)                                                \
    X(thread, TEXT, CELL_IF(row->thread, cell_text(row->thread->name))) \
    X(time_ns, INTEGER, cell_integer(row->time_ns))                     \
    COUNT(X, period_ns, USAGE_PERIOD_NS)                                \
    X(load, REAL, cell_real(row->load))                                 \
    COUNT(X, user_ns, USAGE_USER_NS)                                    \
    COUNT(X, system_ns, USAGE_SYSTEM_NS)                                \
    COUNT(X, minor_faults, USAGE_MINOR_FAULTS)                          \
    COUNT(X, major_faults, USAGE_MAJOR_FAULTS)                          \
    COUNT(X, voluntary_switches, USAGE_VOLUNTARY_SWITCHES)              \
    COUNT(X, forced_switches, USAGE_FORCED_SWITCHES)                    \
    LEVEL(X, resident_bytes, USAGE_RESIDENT_BYTES)                      \
    LEVEL(X, anonymous_bytes, USAGE_ANONYMOUS_BYTES)                    \
    X(pid, INTEGER, cell_integer(row->process->pid))                    \
    X(thread_id, INTEGER, CELL_IF(row->thread, cell_integer(row->thread->id)))

QUERY_TABLE(usage, struct usage_event, USAGE_COLUMNS,
            "What a thread used in the period that ended at time_ns. thread is null for the whole "
            "process. A load of 1 is one CPU.")

static bool usage_read(struct rows *rows, GError **error)
{
    struct visitor visitor = {.state = rows, .stops = &rows->is_unwanted, .usage = usage_row};
    return recording_read(rows->recording, &rows->scope->filter, &visitor, error);
}
