#include "lib/probes/wakes.h"

#include "lib/api/markers.h"
#include "lib/core/own_stack.h"
#include "lib/core/thread.h"
#include "lib/probes/descriptor_name.h"
#include "lib/probes/gil.h"
#include "lib/probes/timed_calls.h"
#include "lib/probes/waiters.h"

#include <sys/param.h>

/* What a marker takes from its thread's credit of time, and how far that can be overdrawn. */
enum {
    MAJOR_COST_NS = 100000,
    MINOR_COST_NS = 1000000,
    MAJOR_CREDIT_NS = 128000000,
    MINOR_CREDIT_NS = 32000000,
};

/* The GIL can change hands at every system call. Holds under its threshold over this are left out.
 */
enum {
    GIL_HOLD_PARTS = 4
};

TACHO_CATEGORY(category_wakes, "Wakes", TACHO_COLOR_GREY);

#define FIRST_FIELDS                                                           \
    TACHO_TEXT("call", .label = "Call", .format = TACHO_FORMAT_UNIQUE_STRING), \
        TACHO_U32("skipped", .label = "Earlier wakes not recorded")
#define HELD_FIELD TACHO_TIME("held_since", .label = "Held since")

TACHO_MARKER_TYPE(memory_type, (WAKE_TYPE_NAME, .table_label = "{call} {address}"), FIRST_FIELDS,
                  TACHO_POINTER("address", .label = "Address"), HELD_FIELD,
                  TACHO_BOOL("shared", .label = "Shared by processes"),
                  TACHO_BOOL("all", .label = "Wakes all"));
TACHO_MARKER_TYPE(file_type, (WAKE_TYPE_NAME "_file", .table_label = "{call} {path}"), FIRST_FIELDS,
                  TACHO_TEXT("path", .label = "Path", .format = TACHO_FORMAT_FILE_PATH), HELD_FIELD,
                  TACHO_I64("offset", .label = "Offset"), TACHO_I64("length", .label = "Length"));
TACHO_MARKER_TYPE(signal_type, (WAKE_TYPE_NAME "_signal", .table_label = "{call} {signal}"),
                  FIRST_FIELDS, TACHO_I32("signal", .label = "Signal"),
                  TACHO_I32("pid", .label = "To process"), TACHO_I32("tid", .label = "To thread"));

#define SITE_OF(kind, name, call_kind)                      \
    EVIDENCE_INIT(name, &category_wakes,                    \
                  (kind) == WAKE_SIGNAL      ? &signal_type \
                  : (kind) == WAKE_FILE_LOCK ? &file_type   \
                                             : &memory_type),
#define CALL_KIND_OF(kind, name, call_kind) call_kind,

static tacho_marker sites[] = {WAKE_KINDS(SITE_OF)};
static const uint8_t CALL_KINDS_OF[] = {WAKE_KINDS(CALL_KIND_OF)};

static THREAD_LOCAL struct {
    uint64_t spent_until_ticks;
    uint32_t skipped;
} rate;

static uint64_t threshold_of(const struct wake *wake)
{
    return call_rules.threshold_ticks[CALL_KINDS_OF[wake->kind]];
}

/* Readers overlap, so one that leaves before the last hands nothing over. */
static void hold_measure(struct wake *wake, uint64_t waited_ticks)
{
    uint64_t released_ticks = wake->is_reader ? waiters_last_release(wake->object) : 0;
    if (!wake->is_reader || wake->is_last_reader) {
        uint64_t run_ticks = waiters_note_release(wake->object, wake->ticks, threshold_of(wake));
        released_ticks = MAX(released_ticks, run_ticks);
    }
    wake->held_ticks = MIN(MAX(MAX(wake->held_ticks, released_ticks), waited_ticks), wake->ticks);
}

static bool memory_wake_prepare(struct wake *wake)
{
    if (!wake->is_shared && !waiters_exist(wake->object))
        return false;
    wake->ticks = recorder_now();
    uint64_t waited_ticks = waiters_since(wake->object, wake->ticks);
    if (wake->kind == WAKE_CONDITION && gil_is_known(wake->object))
        wake->kind = WAKE_GIL;
    if (wake->kind == WAKE_CONDITION)
        waiters_note_signal(wake->object, wake->wakes_all, wake->ticks);
    else if (wake->kind != WAKE_SEMAPHORE)
        hold_measure(wake, wake->is_shared ? 0 : waited_ticks);

    bool is_long = waited_ticks != 0 && call_is_long(waited_ticks, wake->ticks, threshold_of(wake));
    bool is_short_hold = wake->kind <= WAKE_RWLOCK &&
                         !call_is_long(wake->held_ticks, wake->ticks, threshold_of(wake));
    wake->is_minor = !is_long || is_short_hold;
    if (wake->kind == WAKE_GIL &&
        !call_is_long(wake->held_ticks, wake->ticks, threshold_of(wake) / GIL_HOLD_PARTS))
        return false;
    if (is_short_hold && wake->is_reader && !wake->is_last_reader)
        return false;
    /* Many programs leave out FUTEX_PRIVATE_FLAG for a futex that they do not share. */
    return is_long || (wake->is_shared && (wake->kind != WAKE_FUTEX || waited_ticks == 0));
}

bool wake_prepare(struct wake *wake)
{
    if (threshold_of(wake) == 0)
        return false;
    if (wake->kind != WAKE_SIGNAL)
        return memory_wake_prepare(wake);
    wake->ticks = recorder_now();
    wake->is_minor = true;
    return true;
}

static bool rate_admits(const struct wake *wake)
{
    uint64_t spent_ticks = MAX(rate.spent_until_ticks, wake->ticks);
    if (spent_ticks - wake->ticks >
        recorder_ticks_in(wake->is_minor ? MINOR_CREDIT_NS : MAJOR_CREDIT_NS))
        return false;
    rate.spent_until_ticks =
        spent_ticks + recorder_ticks_in(wake->is_minor ? MINOR_COST_NS : MAJOR_COST_NS);
    return true;
}

static tacho_value positive(int64_t number)
{
    return number > 0 ? tacho_int(number) : tacho_null();
}

/* On Tacho's own stack. */
static void wake_emit(void *pointer)
{
    const struct wake *wake = pointer;
    char path[DESCRIPTOR_NAME_BYTES];
    tacho_value values[] = {
        [WAKE_FIELD_CALL] = tacho_text(wake->call),
        [WAKE_FIELD_SKIPPED] = rate.skipped > 0 ? tacho_uint(rate.skipped) : tacho_null(),
        [WAKE_FIELD_ADDRESS] = tacho_value_(TACHO_VALUE_POINTER, wake->object),
        [WAKE_FIELD_HELD_SINCE] = wake->held_ticks > recorder.region->identity.started.ticks
                                      ? tacho_moment(call_time_of(wake->held_ticks))
                                      : tacho_null(),
        [WAKE_FIELD_IS_SHARED] = tacho_bool(wake->is_shared),
        [WAKE_FIELD_WAKES_ALL] = tacho_bool(wake->wakes_all),
    };
    if (wake->kind == WAKE_FILE_LOCK) {
        bool has_path = descriptor_name((int)wake->object, path, sizeof path);
        values[WAKE_FIELD_PATH] = tacho_text(has_path ? path : NULL);
        values[WAKE_FIELD_OFFSET] = tacho_int(wake->range.offset);
        values[WAKE_FIELD_LENGTH] = tacho_int(wake->range.length);
    } else if (wake->kind == WAKE_SIGNAL) {
        values[WAKE_FIELD_SIGNAL] = tacho_int((int)wake->object);
        values[WAKE_FIELD_PID] = wake->tid == 0 ? tacho_int(wake->pid) : positive(wake->pid);
        values[WAKE_FIELD_TID] = positive(wake->tid);
    }
    rate.skipped = 0;
    bool is_held;
    /* The first release can come before any waiter has found the lock. */
    enum wake_kind kind =
        wake->kind == WAKE_CONDITION && gil_find(wake->object, &is_held) ? WAKE_GIL : wake->kind;
    tacho_marker_options options = {
        .size = sizeof options, .time = call_time_of(wake->ticks), .stack = TACHO_STACK_FULL};
    if (wake->kind == WAKE_GIL || (wake->kind == WAKE_MUTEX && gil_is_known(wake->object)))
        options.stack = gil_is_stall(wake->held_ticks, wake->ticks)
                            ? gil_stack_ration(wake->held_ticks, wake->ticks)
                            : TACHO_STACK_NONE;
    marker_emit(&sites[kind], &options, values, sites[kind].type->field_count, wake->caller_sp);
}

void wake_record(const struct wake *wake)
{
    if (!thread_may_record_calls())
        return;
    if (rate_admits(wake))
        own_stack_call(wake_emit, (void *)wake);
    else
        rate.skipped++;
}
