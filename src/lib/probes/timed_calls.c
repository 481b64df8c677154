#include "lib/probes/timed_calls.h"

#include "lib/api/markers.h"
#include "lib/core/own_stack.h"
#include "lib/core/registry.h"
#include "lib/probes/descriptor_name.h"
#include "lib/probes/offcpu/account.h"
#include "lib/probes/offcpu/open_call.h"

#include <tacho/categories.h>

#include <errno.h>
#include <stdbool.h>
#include <string.h>
#include <sys/param.h>

enum {
    DESCRIPTOR_NAME_BYTES = 512
};

TACHO_CATEGORY(category_waits, "Waits", TACHO_COLOR_GREY);
TACHO_CATEGORY(category_loop, "Loop", TACHO_COLOR_BLUE);

#define CALL_FIELD TACHO_TEXT("call", .label = "Call", .format = TACHO_FORMAT_UNIQUE_STRING)

TACHO_MARKER_TYPE(lock_type, ("tacho.lock", .table_label = "{call} {address}"), CALL_FIELD,
                  TACHO_POINTER("address", .label = "Lock"),
                  TACHO_I32("holder_tid", .label = "Held by thread"));
TACHO_MARKER_TYPE(wait_type, ("tacho.wait", .table_label = "{call}"), CALL_FIELD,
                  TACHO_POINTER("address", .label = "Address"));
TACHO_MARKER_TYPE(io_type, ("tacho.io", .chart_label = "{path}", .table_label = "{call} {path}"),
                  CALL_FIELD,
                  TACHO_TEXT("path", .label = "Path", .format = TACHO_FORMAT_FILE_PATH,
                             .searchable = true),
                  TACHO_I32("fd", .label = "Descriptor"),
                  TACHO_U64("bytes", .label = "Bytes", .format = TACHO_FORMAT_BYTES),
                  TACHO_TEXT("error", .label = "Error", .format = TACHO_FORMAT_UNIQUE_STRING));
TACHO_MARKER_TYPE(loop_type, ("tacho.loop", .table_label = "{call}: {ready} ready"), CALL_FIELD,
                  TACHO_I32("ready", .label = "Descriptors ready"));
TACHO_MARKER_TYPE(busy_type, ("tacho.busy", .table_label = "{ready} ready"),
                  TACHO_I32("ready", .label = "Descriptors ready"));

#define NAME_OF(kind, name, ...) name,
#define THRESHOLD_OF(kind, name, type, threshold_us) threshold_us,

static const char *const NAMES[] = {CALL_KINDS(NAME_OF)};
static const uint32_t THRESHOLDS_US[] = {CALL_KINDS(THRESHOLD_OF)};

/* timed_calls_configure() fills in the names. */
static tacho_marker sites[CALL_KIND_COUNT] = {
    [CALL_MUTEX] = TACHO_MARKER_INIT(NULL, &tacho_category_locks, &lock_type),
    [CALL_RWLOCK] = TACHO_MARKER_INIT(NULL, &tacho_category_locks, &lock_type),
    [CALL_CONDITION] = TACHO_MARKER_INIT(NULL, &category_waits, &wait_type),
    [CALL_SEMAPHORE] = TACHO_MARKER_INIT(NULL, &category_waits, &wait_type),
    [CALL_SLEEP] = TACHO_MARKER_INIT(NULL, &category_waits, &wait_type),
    [CALL_ACCEPT] = TACHO_MARKER_INIT(NULL, &category_waits, &io_type),
    [CALL_READ] = TACHO_MARKER_INIT(NULL, &tacho_category_io, &io_type),
    [CALL_WRITE] = TACHO_MARKER_INIT(NULL, &tacho_category_io, &io_type),
    [CALL_SYNC] = TACHO_MARKER_INIT(NULL, &tacho_category_io, &io_type),
    [CALL_OPEN] = TACHO_MARKER_INIT(NULL, &tacho_category_io, &io_type),
    [CALL_CONNECT] = TACHO_MARKER_INIT(NULL, &tacho_category_io, &io_type),
    [CALL_LOOP] = TACHO_MARKER_INIT(NULL, &category_loop, &loop_type),
    [CALL_LOOP_BUSY] = TACHO_MARKER_INIT(NULL, &category_loop, &busy_type),
};

static THREAD_LOCAL bool is_ignored;

void timed_calls_configure(const struct settings *settings, bool is_recording)
{
    call_rules.clock = recorder.clock;
    for (int kind = 0; kind < CALL_KIND_COUNT; kind++) {
        if (sites[kind].name == NULL)
            sites[kind].name = NAMES[kind];
        struct rule_values values = settings_for_site(settings, NAMES[kind], sites[kind].type->name,
                                                      sites[kind].category->name);
        uint64_t ticks =
            recorder_ticks_in(values.given & RULE_THRESHOLD ? values.threshold_ns
                                                            : THRESHOLDS_US[kind] * UINT64_C(1000));
        call_rules.threshold_ticks[kind] = is_recording && values.enabled ? MAX(ticks, 1) : 0;
    }
}

void timed_calls_ignore_thread(void)
{
    is_ignored = true;
}

bool thread_may_record_calls(void)
{
    /* If the thread holds one of Tacho's locks, the call is Tacho's own, and joining the registry
     * could deadlock. */
    return !is_ignored && !lock_is_any_held() && registry_is_current();
}

static tacho_time time_of(uint64_t ticks)
{
    return recorder.clock == CLOCK_KIND_COUNTER ? (tacho_time){ticks}
                                                : tacho_time_from_monotonic(ticks);
}

static void call_emit(const struct timed_call *timed, const tacho_value *values, size_t count)
{
    /* In a child, a call that began before the fork counts only from the fork. */
    tacho_marker_options options = {
        .size = sizeof options,
        .time = time_of(timed->end_ticks),
        .since = time_of(MAX(timed->start_ticks, recorder.region->identity.started.ticks)),
        .stack = timed->kind == CALL_LOOP_BUSY ? TACHO_STACK_NONE : TACHO_STACK_FULL,
    };
    marker_emit(&sites[timed->kind], &options, values, count, timed->caller_sp);
}

static __attribute__((noinline)) void io_emit(const struct timed_call *timed, int error)
{
    bool has_failed = timed->result < 0;
    int descriptor = timed->kind == CALL_OPEN ? (int)timed->result : (int)timed->object;
    char name[DESCRIPTOR_NAME_BYTES];
    const char *path = descriptor_name(descriptor, name, sizeof name) ? name : NULL;
    /* After any other failure the kernel may not have read the path, so it can be a bad pointer. */
    if (timed->kind == CALL_OPEN && has_failed &&
        (error == ENOENT || error == EACCES || error == EEXIST || error == EINTR))
        path = (const char *)timed->object; /* NOLINT(performance-no-int-to-ptr) */

    bool has_bytes = !has_failed && (timed->kind == CALL_READ || timed->kind == CALL_WRITE);
    tacho_value values[] = {
        [CALL_FIELD_CALL] = tacho_text(wait_call_function(timed->call)),
        [CALL_FIELD_PATH] = tacho_text(path),
        [CALL_FIELD_FD] = descriptor >= 0 ? tacho_int(descriptor) : tacho_null(),
        [CALL_FIELD_BYTES] = has_bytes ? tacho_uint((uint64_t)timed->result) : tacho_null(),
        [CALL_FIELD_ERROR] = tacho_text(has_failed ? strerrorname_np(error) : NULL),
    };
    call_emit(timed, values, sizeof values / sizeof *values);
}

static void lock_emit(const struct timed_call *timed)
{
    const void *address = (const void *)timed->object; /* NOLINT(performance-no-int-to-ptr) */
    tacho_value values[] = {
        [CALL_FIELD_CALL] = tacho_text(wait_call_function(timed->call)),
        [CALL_FIELD_ADDRESS] = address != NULL ? tacho_pointer(address) : tacho_null(),
        [CALL_FIELD_HOLDER_TID] =
            timed->holder_tid > 0 ? tacho_int(timed->holder_tid) : tacho_null(),
    };
    call_emit(timed, values, sites[timed->kind].type->field_count);
}

static void loop_emit(const struct timed_call *timed)
{
    tacho_value ready = timed->result >= 0 ? tacho_int(timed->result) : tacho_null();
    if (timed->kind == CALL_LOOP_BUSY)
        call_emit(timed, &ready, 1);
    else
        call_emit(timed, (tacho_value[]){tacho_text(wait_call_function(timed->call)), ready}, 2);
}

static void marker_record(const struct timed_call *timed)
{
    if (timed->kind == CALL_LOOP || timed->kind == CALL_LOOP_BUSY)
        loop_emit(timed);
    else if (sites[timed->kind].type == &io_type)
        io_emit(timed, errno);
    else
        lock_emit(timed);
}

/* On Tacho's own stack. */
static void call_record(void *pointer)
{
    const struct timed_call *timed = pointer;
    int saved_errno = errno;
    if (timed->is_due)
        account_record(thread_self, timed);
    errno = saved_errno;
    if (call_is_long(timed->start_ticks, timed->end_ticks, timed->threshold_ticks) &&
        timed->has_marker)
        marker_record(timed);
    bool is_wait = timed->kind == CALL_LOOP || timed->kind == CALL_SLEEP;
    recorder.hooks->safe_point(is_wait ? SAFE_POINT_WAIT : SAFE_POINT_CALL);
}

/* The rest is on the caller's stack. */

bool call_begin_unusual(struct timed_call *timed)
{
    struct live_thread *thread = thread_self;
    if (!thread_may_record_calls() || !account_open(thread))
        return false;
    open_call_abandon(thread, timed->caller_sp);
    timed->is_nested = thread->waits.is_in_call;
    if (timed->is_nested)
        timed->outer = open_call_read(&thread->waits);
    return true;
}

void call_prepare(struct timed_call *timed)
{
    struct live_thread *thread = thread_self;
    if (!thread_may_record_calls())
        return;
    account_prepare(thread, timed);
    timed->start_ticks = recorder_now();
    if (timed->is_calm)
        atomic_store_explicit(&thread->slot->call.described_ticks, timed->start_ticks,
                              memory_order_release);
}

void call_end_unusual(struct timed_call *timed)
{
    struct wait_account *account = &thread_self->waits;
    /* A signal handler may have forked meanwhile. */
    bool is_noted = timed->is_noted && account->epoch != 0;
    if (is_noted)
        open_call_hide(account);
    if (is_noted && !timed->is_nested && !timed->is_due) {
        account_measure(account, timed);
        timed->is_due = account_call_end(account, timed);
    }
    bool is_long = call_is_long(timed->start_ticks, timed->end_ticks, timed->threshold_ticks);
    timed->was_recorded = timed->is_due || (is_long && timed->has_marker);
    if (UNLIKELY(timed->was_recorded) && thread_may_record_calls())
        own_stack_call(call_record, timed);
    if (is_noted && UNLIKELY(timed->is_nested) && timed->outer.start_ticks != 0)
        open_call_begin(account, &timed->outer);
    else if (is_noted && !timed->is_nested)
        open_call_end(account);
}

void loop_busy_record(uint64_t start_ticks, uint64_t end_ticks, int ready)
{
    tacho_value value = ready >= 0 ? tacho_int(ready) : tacho_null();
    if (LIKELY(marker_try_span(&sites[CALL_LOOP_BUSY], start_ticks, end_ticks, &value)) ||
        !thread_may_record_calls())
        return;
    own_stack_call(call_record, &(struct timed_call){.kind = CALL_LOOP_BUSY,
                                                     .has_marker = true,
                                                     .threshold_ticks = 1,
                                                     .start_ticks = start_ticks,
                                                     .end_ticks = end_ticks,
                                                     .result = ready});
}
