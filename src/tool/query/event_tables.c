/* The tables that have a row for each event: zones, markers, samples, counters, usage readings,
 * page faults, and fibers with their states. */
#include "tool/analysis/fibers.h"
#include "tool/analysis/frames.h"
#include "tool/analysis/hangs.h"
#include "tool/analysis/wall.h"
#include "tool/query/payload.h"
#include "tool/query/table.h"

#define THREAD_COLUMNS(X)                                    \
    X(pid, INTEGER, cell_integer(row->thread->process->pid)) \
    X(thread_id, INTEGER, cell_integer(row->thread->id))

#define CARRIER_COLUMN(X) \
    X(carrier_id, INTEGER, CELL_IF(row->carrier, cell_integer(row->carrier->id)))

#define SITE_COLUMNS(X)                                                                       \
    X(category, TEXT, cell_text(row->site->category->name))                                   \
    X(subcategory, TEXT, CELL_IF(*row->site->subcategory, cell_text(row->site->subcategory))) \
    X(file, TEXT, CELL_IF(*row->site->file, cell_text(row->site->file)))                      \
    X(line, INTEGER, CELL_IF(row->site->line, cell_integer(row->site->line)))

#define ID_COLUMN(X, name) X(name, UNSIGNED, CELL_IF(row->name, cell_integer(row->name)))

#define TYPE_COLUMN(X) X(type, TEXT, CELL_IF(row->payload.type, cell_text(row->payload.type->name)))

static bool events_read(struct rows *rows, struct visitor visitor, GError **error)
{
    visitor.state = rows;
    visitor.stops = &rows->is_unwanted;
    visitor.takes_passing_stacks = true;
    return recording_read(rows->recording, &rows->scope->filter, &visitor, error);
}

static char *stack_text(const struct stack *stack, void (*append)(GString *, const struct stack *))
{
    if (!stack)
        return NULL;
    GString *text = g_string_new(NULL);
    append(text, stack);
    return g_string_free(text, false);
}

static const char *innermost_name(const struct stack *stack, enum function_kind kind)
{
    while (stack && stack->frame->function->kind != kind)
        stack = stack->caller;
    return stack ? stack->frame->function->name : NULL;
}

#define ZONE_COLUMNS(X)                                      \
    X(name, TEXT, cell_text(row->site->name))                \
    X(thread, TEXT, cell_text(row->thread->name))            \
    X(start_ns, INTEGER, cell_integer(row->start_ns))        \
    X(duration_ns, INTEGER, cell_integer(row->duration_ns))  \
    X(open, INTEGER, cell_integer(row->is_open))             \
    THREAD_COLUMNS(X)                                        \
    ID_COLUMN(X, context)                                    \
    X(data, TEXT, cell_take(payload_to_json(&row->payload))) \
    TYPE_COLUMN(X)                                           \
    SITE_COLUMNS(X)                                          \
    CARRIER_COLUMN(X)

QUERY_TABLE(zones, struct zone_event, ZONE_COLUMNS,
            "Each recorded zone. open is 1 if it had not ended.")

static bool zones_read(struct rows *rows, GError **error)
{
    return events_read(rows, (struct visitor){.zone = zones_row}, error);
}

static const char *const PHASES[] = {[MARKER_INSTANT] = "instant",
                                     [MARKER_INTERVAL] = "interval",
                                     [MARKER_UNENDED] = "start",
                                     [MARKER_UNSTARTED] = "end"};

#define MARKER_COLUMNS(X)                                                  \
    X(name, TEXT, cell_take(g_strdup(row->name)))                          \
    X(thread, TEXT, cell_text(row->thread->name))                          \
    X(start_ns, INTEGER, cell_integer(row->start_ns))                      \
    X(duration_ns, INTEGER, cell_integer(row->duration_ns))                \
    X(data, TEXT, cell_take(payload_to_json(&row->payload)))               \
    THREAD_COLUMNS(X)                                                      \
    X(phase, TEXT, cell_text(PHASES[row->phase]))                          \
    ID_COLUMN(X, context)                                                  \
    ID_COLUMN(X, flow)                                                     \
    X(stack, TEXT, cell_take(stack_text(row->stack, folded_append)))       \
    X(zones, TEXT, cell_take(stack_text(row->stack, folded_append_zones))) \
    TYPE_COLUMN(X)                                                         \
    SITE_COLUMNS(X)                                                        \
    CARRIER_COLUMN(X)

QUERY_TABLE(markers, struct marker_event, MARKER_COLUMNS,
            "Each marker. data is a JSON object, keyed by field name. phase is 'instant', "
            "'interval', or 'start' or 'end' if the other half is missing. If it took a stack, "
            "stack has the functions and zones the open zones.")

static bool markers_read(struct rows *rows, GError **error)
{
    return events_read(rows, (struct visitor){.marker = markers_row}, error);
}

static const char *const STATES[] = {
    [SAMPLE_CPU] = "cpu", [SAMPLE_WAIT] = "wait", [SAMPLE_RUNNABLE] = "runnable"};

/* A sample that samples_row() is given is the first member of one of these. */
struct sample_row {
    struct sample_event sample;
    const struct hang *hang; /* NULL unless it is an open wait */
};

#define HANG (((const struct sample_row *)row)->hang)

#define HANG_COLUMNS(X)                                                                      \
    X(waits_for, TEXT, CELL_IF(HANG, cell_text(blocker_kind_name(HANG->wait.blocker.kind)))) \
    X(object, TEXT, CELL_IF(HANG, cell_text(HANG->wait.object)))                             \
    X(holder_tid, INTEGER,                                                                   \
      CELL_IF(HANG && HANG->wait.blocker.holder, cell_integer(HANG->wait.blocker.holder)))   \
    X(deadlock, INTEGER, CELL_IF(HANG && HANG->deadlock, cell_integer(HANG->deadlock)))

#define SAMPLE_COLUMNS(X)                                                               \
    X(thread, TEXT, cell_text(row->thread->name))                                       \
    X(time_ns, INTEGER, cell_integer(row->time_ns))                                     \
    X(weight_ns, INTEGER, cell_integer(row->weight_ns))                                 \
    X(state, TEXT, cell_text(STATES[row->state]))                                       \
    X(stack, TEXT, cell_take(stack_text(row->stack, folded_append)))                    \
    THREAD_COLUMNS(X)                                                                   \
    ID_COLUMN(X, context)                                                               \
    X(function, TEXT, cell_text(innermost_name(row->stack, FUNCTION_NATIVE)))           \
    X(zone, TEXT, cell_text(innermost_name(row->stack, FUNCTION_ZONE)))                 \
    X(complete, INTEGER, cell_integer(row->end == STACK_COMPLETE))                      \
    X(call, TEXT, cell_text(row->call))                                                 \
    X(kind, TEXT,                                                                       \
      CELL_IF(row->state == SAMPLE_WAIT, cell_text(wait_kind_name(wait_kind_of(row))))) \
    X(open, INTEGER, cell_integer(row->is_open))                                        \
    CARRIER_COLUMN(X)                                                                   \
    HANG_COLUMNS(X)

QUERY_TABLE(
    samples, struct sample_event, SAMPLE_COLUMNS,
    "Each sample; add up weight_ns for time. state is 'cpu', 'wait' or 'runnable'. stack "
    "is 'main;serve;parse'. function and zone are the innermost. A wait has its system call, a "
    "kind ('lock', 'io', 'sleep', 'event' or 'other'), and open = 1 if it had not ended. Such a "
    "wait has waits_for, object and holder_tid, and the threads of one deadlock share its number.")

struct sample_reading {
    struct rows *rows;
    struct hangs *hangs; /* NULL if no column needs them */
};

static void add_sample(void *state, const struct sample_event *sample)
{
    const struct sample_reading *reading = state;
    struct sample_row row = {*sample, NULL};
    if (sample->is_open && reading->hangs)
        row.hang = hangs_find(reading->hangs, sample->carrier);
    samples_row(reading->rows, &row.sample);
}

static bool samples_read(struct rows *rows, GError **error)
{
    struct sample_reading reading = {rows, NULL};
    if (rows->columns >= query_column_bit(&samples_table, "waits_for")) {
        reading.hangs = hangs_read(rows->recording, error);
        if (!reading.hangs)
            return false;
    }
    struct visitor visitor = {&reading, &rows->is_unwanted, .sample = add_sample,
                              .takes_passing_stacks = true};
    bool is_read = recording_read(rows->recording, &rows->scope->filter, &visitor, error);
    g_clear_pointer(&reading.hangs, hangs_free);
    return is_read;
}

#define COUNTER_COLUMNS(X)                                                                  \
    X(name, TEXT, cell_text(row->site->name))                                               \
    X(thread, TEXT, cell_text(row->thread->name))                                           \
    X(time_ns, INTEGER, cell_integer(row->time_ns))                                         \
    X(value, REAL, cell_real(row->value))                                                   \
    X(change, INTEGER, CELL_IF(row->site->kind == SITE_COUNTER, cell_integer(row->change))) \
    THREAD_COLUMNS(X)                                                                       \
    SITE_COLUMNS(X)

QUERY_TABLE(counters, struct counter_event, COUNTER_COLUMNS,
            "Each update of a counter or gauge. value is the sum so far, or the level; a gauge has "
            "no change.")

static bool counters_read(struct rows *rows, GError **error)
{
    return events_read(rows, (struct visitor){.counter = counters_row}, error);
}

/* The table of periodic readings. */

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

#define PAGE_FAULT_COLUMNS(X)                                          \
    X(thread, TEXT, cell_text(row->thread->name))                      \
    X(time_ns, INTEGER, cell_integer(row->start_ns))                   \
    X(faults, INTEGER, cell_integer(row->payload.values[0].natural))   \
    X(address, UNSIGNED, cell_integer(row->payload.values[1].natural)) \
    X(stack, TEXT, cell_take(stack_text(row->stack, folded_append)))   \
    THREAD_COLUMNS(X)

QUERY_TABLE(page_faults, struct marker_event, PAGE_FAULT_COLUMNS,
            "Each sampled page fault; add up faults for their number.")

static void add_page_fault(void *state, const struct marker_event *marker)
{
    const struct marker_type *type = marker->payload.type;
    if (marker->site->is_page_faults && type && type->field_count >= 2)
        page_faults_row(state, marker);
}

static bool page_faults_read(struct rows *rows, GError **error)
{
    struct visitor visitor = {.marker = add_page_fault, .shows_usage = true};
    return events_read(rows, visitor, error);
}

/* The tables of fibers, and of when they ran. */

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
