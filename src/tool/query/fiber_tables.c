/* The tables of fibers, and of when they ran. */
#include "tool/analysis/fibers.h"
#include "tool/query/table.h"

#define CARRIER_COLUMNS(X)                                                 \
    X(carrier, TEXT, CELL_IF(row->carrier, cell_text(row->carrier->name))) \
    X(carrier_id, INTEGER, CELL_IF(row->carrier, cell_integer(row->carrier->id)))

#define IF_KNOWN(cell) CELL_IF(row->fiber_status != FIBER_UNKNOWN, cell)

#define FIBER_COLUMNS(X)                                                \
    X(thread, TEXT, cell_text(row->name))                               \
    X(pid, INTEGER, cell_integer(row->process->pid))                    \
    X(thread_id, INTEGER, cell_integer(row->id))                        \
    X(state, TEXT, cell_text(fiber_status_name(row)))                   \
    X(since_ns, INTEGER, IF_KNOWN(cell_integer(row->since_ns)))         \
    X(running_ns, INTEGER, IF_KNOWN(cell_integer(row->running_ns)))     \
    X(parked_ns, INTEGER, IF_KNOWN(cell_integer(fiber_parked_ns(row)))) \
    CARRIER_COLUMNS(X)

QUERY_TABLE(fibers, struct thread, FIBER_COLUMNS,
            "Each fiber, over its whole life. state is 'running', 'parked' or 'ended', since_ns "
            "its last switch and carrier its last thread.")

static bool fibers_read(struct rows *rows, GError **error)
{
    (void)error;
    for (guint i = 0; i < rows->recording->threads->len; i++) {
        const struct thread *thread = rows->recording->threads->pdata[i];
        if (thread->is_fiber && scope_has_thread(rows->scope, thread))
            fibers_row(rows, thread);
    }
    return true;
}

#define STATE_COLUMNS(X)                                             \
    X(thread, TEXT, cell_text(row->thread->name))                    \
    X(state, TEXT, cell_text(row->is_parked ? "parked" : "running")) \
    X(start_ns, INTEGER, cell_integer(row->start_ns))                \
    X(duration_ns, INTEGER, cell_integer(row->duration_ns))          \
    X(open, INTEGER, cell_integer(row->is_open))                     \
    X(pid, INTEGER, cell_integer(row->thread->process->pid))         \
    X(thread_id, INTEGER, cell_integer(row->thread->id))             \
    CARRIER_COLUMNS(X)

QUERY_TABLE(fiber_states, struct fiber_event, STATE_COLUMNS,
            "Each stretch for which a fiber was 'running' on a carrier, or 'parked'.")

static bool fiber_states_read(struct rows *rows, GError **error)
{
    struct visitor visitor = {rows, &rows->is_unwanted, .fiber = fiber_states_row};
    return recording_read(rows->recording, &rows->scope->filter, &visitor, error);
}
