#include "lib/probes/timed_calls.h"

#include "common/format/scheduling.h"
#include "lib/api/markers.h"
#include "lib/core/own_stack.h"
#include "lib/core/registry.h"
#include "lib/probes/descriptor_name.h"
#include "lib/probes/file_range.h"
#include "lib/probes/gil.h"
#include "lib/probes/offcpu/account.h"
#include "lib/probes/offcpu/open_call.h"
#include "lib/probes/streams/table.h"
#include "lib/probes/waiters.h"

#include <tacho/categories.h>

#include <errno.h>
#include <stdbool.h>
#include <string.h>
#include <sys/param.h>
#include <sys/syscall.h>
#include <threads.h>
#include <unistd.h>

TACHO_CATEGORY(category_waits, "Waits", TACHO_COLOR_GREY);
TACHO_CATEGORY(category_loop, "Loop", TACHO_COLOR_BLUE);

#define CALL_FIELD TACHO_TEXT("call", .label = "Call", .format = TACHO_FORMAT_UNIQUE_STRING)
#define ERROR_FIELD TACHO_TEXT("error", .label = "Error", .format = TACHO_FORMAT_UNIQUE_STRING)

TACHO_MARKER_TYPE(lock_type, ("tacho.lock", .table_label = "{call} {address}"), CALL_FIELD,
                  TACHO_POINTER("address", .label = "Lock"),
                  TACHO_I32("holder_tid", .label = "Held by thread"), ERROR_FIELD,
                  TACHO_U32("releases", .label = "Releases meanwhile"));
TACHO_MARKER_TYPE(file_lock_type, ("tacho.file_lock", .table_label = "{call} {path}"), CALL_FIELD,
                  TACHO_TEXT("path", .label = "Path", .format = TACHO_FORMAT_FILE_PATH),
                  ERROR_FIELD, TACHO_I64("offset", .label = "Offset"),
                  TACHO_I64("length", .label = "Length"));
TACHO_MARKER_TYPE(await_type, ("tacho.await", .table_label = "{call} {id}"), CALL_FIELD,
                  TACHO_I32("id", .label = "Thread or process"), ERROR_FIELD,
                  TACHO_I32("signal", .label = "Signal"));
TACHO_MARKER_TYPE(wait_type, ("tacho.wait", .table_label = "{call}"), CALL_FIELD,
                  TACHO_POINTER("address", .label = "Address"), ERROR_FIELD,
                  TACHO_POINTER("mutex", .label = "Mutex"));
TACHO_MARKER_TYPE(io_type, ("tacho.io", .chart_label = "{path}", .table_label = "{call} {path}"),
                  CALL_FIELD,
                  TACHO_TEXT("path", .label = "Path", .format = TACHO_FORMAT_FILE_PATH,
                             .searchable = true),
                  TACHO_I32("fd", .label = "Descriptor"),
                  TACHO_U64("bytes", .label = "Bytes", .format = TACHO_FORMAT_BYTES), ERROR_FIELD,
                  TACHO_BOOL("accepted", .label = "On an accepted socket"));
TACHO_MARKER_TYPE(loop_type, ("tacho.loop", .table_label = "{call}: {ready} ready"), CALL_FIELD,
                  TACHO_I32("ready", .label = "Descriptors ready"),
                  TACHO_I32("signal", .label = "Signal for a signalfd"));
TACHO_MARKER_TYPE(busy_type, ("tacho.busy", .table_label = "{ready} ready"),
                  TACHO_I32("ready", .label = "Descriptors ready"));

#define NAME_OF(kind, name, ...) name,
#define THRESHOLD_OF(kind, name, type, threshold_us) threshold_us,

static const char *const NAMES[] = {CALL_KINDS(NAME_OF)};
static const uint32_t THRESHOLDS_US[] = {CALL_KINDS(THRESHOLD_OF)};

/* timed_calls_configure() fills in the names. */
static tacho_marker sites[CALL_KIND_COUNT] = {
    [CALL_MUTEX] = TACHO_MARKER_INIT(NULL, &tacho_category_locks, &lock_type),
    [CALL_SPIN] = TACHO_MARKER_INIT(NULL, &tacho_category_locks, &lock_type),
    [CALL_GIL] = TACHO_MARKER_INIT(NULL, &tacho_category_locks, &lock_type),
    [CALL_FILE_LOCK] = TACHO_MARKER_INIT(NULL, &tacho_category_locks, &file_lock_type),
    [CALL_RWLOCK] = TACHO_MARKER_INIT(NULL, &tacho_category_locks, &lock_type),
    [CALL_CONDITION] = TACHO_MARKER_INIT(NULL, &category_waits, &wait_type),
    [CALL_SEMAPHORE] = TACHO_MARKER_INIT(NULL, &category_waits, &wait_type),
    [CALL_FUTEX] = TACHO_MARKER_INIT(NULL, &category_waits, &lock_type),
    [CALL_JOIN] = TACHO_MARKER_INIT(NULL, &category_waits, &await_type),
    [CALL_CHILD] = TACHO_MARKER_INIT(NULL, &category_waits, &await_type),
    [CALL_SIGNAL] = TACHO_MARKER_INIT(NULL, &category_waits, &await_type),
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
static _Atomic uint64_t watched_signals; /* as the kernel has a set */

void timed_calls_configure(const struct settings *settings, bool is_recording, bool is_preloaded)
{
    call_rules.clock = recorder.clock;
    for (int kind = 0; kind < CALL_KIND_COUNT; kind++) {
        if (sites[kind].name == NULL) {
            sites[kind].name = NAMES[kind];
            if (!is_preloaded || sites[kind].type == &await_type)
                sites[kind].flags = SITE_IS_EVIDENCE;
        }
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

void timed_calls_watch_signals(const sigset_t *set)
{
    uint64_t bits;
    memcpy(&bits, set, sizeof bits);
    watched_signals |= bits;
}

tacho_time call_time_of(uint64_t ticks)
{
    return recorder.clock == CLOCK_KIND_COUNTER ? (tacho_time){ticks}
                                                : tacho_time_from_monotonic(ticks);
}

static void call_emit(const struct timed_call *timed, const tacho_value *values, size_t count)
{
    /* In a child, a call that began before the fork counts only from the fork. */
    tacho_marker_options options = {
        .size = sizeof options,
        .time = call_time_of(timed->end_ticks),
        .since = call_time_of(MAX(timed->start_ticks, recorder.region->identity.started.ticks)),
        .stack = timed->kind == CALL_LOOP_BUSY ? TACHO_STACK_NONE : TACHO_STACK_FULL,
    };
    if (timed->kind == CALL_GIL || (timed->kind == CALL_MUTEX && gil_is_known(timed->object)))
        options.stack = gil_stack_ration(timed->start_ticks, timed->end_ticks);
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

    const struct stream *stream = timed->kind != CALL_OPEN ? stream_known(descriptor) : NULL;
    bool has_bytes = !has_failed && (timed->kind == CALL_READ || timed->kind == CALL_WRITE);
    tacho_value values[] = {
        [CALL_FIELD_CALL] = tacho_text(wait_call_function(timed->call)),
        [CALL_FIELD_PATH] = tacho_text(path),
        [CALL_FIELD_FD] = descriptor >= 0 ? tacho_int(descriptor) : tacho_null(),
        [CALL_FIELD_BYTES] = has_bytes ? tacho_uint((uint64_t)timed->result) : tacho_null(),
        [CALL_FIELD_ERROR] = tacho_text(has_failed ? strerrorname_np(error) : NULL),
        [CALL_FIELD_IS_ACCEPTED] =
            tacho_bool(stream != NULL && LOAD(stream->role) == STREAM_ACCEPTED),
    };
    call_emit(timed, values, sizeof values / sizeof *values);
}

/* Each family of functions has its own way to say why it failed. */
static int call_error(const struct timed_call *timed, int error)
{
    int result = (int)timed->result;
    switch (timed->call) {
    case WAIT_CALL_mtx_lock:
    case WAIT_CALL_mtx_timedlock:
    case WAIT_CALL_cnd_wait:
    case WAIT_CALL_cnd_timedwait:
    case WAIT_CALL_thrd_join:
        return result == thrd_success ? 0 : result == thrd_timedout ? ETIMEDOUT : EINVAL;
    case WAIT_CALL_sleep:
    case WAIT_CALL_thrd_sleep:
        return result == 0 ? 0 : result == -2 ? EINVAL : EINTR;
    case WAIT_CALL_pthread_barrier_wait:
        return 0;
    default:
        break;
    }
    bool returns_error = timed->call == WAIT_CALL_clock_nanosleep || timed->kind == CALL_JOIN ||
                         (timed->kind <= CALL_CONDITION && timed->kind != CALL_FILE_LOCK);
    return returns_error ? result : result < 0 ? error : 0;
}

static tacho_value error_value(int error)
{
    return tacho_text(error != 0 ? strerrorname_np(error) : NULL);
}

static tacho_value address_value(uintptr_t address)
{
    return address != 0 ? tacho_value_(TACHO_VALUE_POINTER, address) : tacho_null();
}

static tacho_value id_value(int id)
{
    return id > 0 ? tacho_int(id) : tacho_null();
}

static void lock_emit(const struct timed_call *timed, int error)
{
    tacho_value values[] = {
        [CALL_FIELD_CALL] = tacho_text(wait_call_function(timed->call)),
        [CALL_FIELD_ADDRESS] = address_value(timed->object),
        [CALL_FIELD_HOLDER_TID] = id_value(timed->holder_tid),
        [CALL_FIELD_LOCK_ERROR] = error_value(error),
        [CALL_FIELD_RELEASES] = tacho_uint(timed->releases),
    };
    call_emit(timed, values, sizeof values / sizeof *values);
}

/* A timed wait that finds the lock still held is made again at once. Its rounds get one marker. */
static __attribute__((noinline)) void gil_round_end(const struct timed_call *round, bool is_held)
{
    struct timed_call whole = *round;
    whole.start_ticks = round->first_round_ticks ?: round->start_ticks;
    tacho_value values[] = {
        [CALL_FIELD_CALL] = tacho_text(WAIT_CALL_GIL),
        [CALL_FIELD_ADDRESS] = address_value(round->object),
    };
    if (is_held && round->call != WAIT_CALL_pthread_cond_wait)
        waiter_expect_round(round->object, whole.start_ticks, round->end_ticks);
    else if (call_is_long(whole.start_ticks, whole.end_ticks, call_rules.threshold_ticks[CALL_GIL]))
        call_emit(&whole, values, sizeof values / sizeof *values);
}

static void wait_emit(const struct timed_call *timed, int error)
{
    tacho_value values[] = {
        [CALL_FIELD_CALL] = tacho_text(wait_call_function(timed->call)),
        [CALL_FIELD_ADDRESS] = address_value(timed->object),
        [CALL_FIELD_WAIT_ERROR] = error_value(error),
        [CALL_FIELD_MUTEX] = address_value(timed->kind == CALL_CONDITION ? timed->detail : 0),
    };
    call_emit(timed, values, sizeof values / sizeof *values);
}

static __attribute__((noinline)) void file_lock_emit(const struct timed_call *timed, int error)
{
    /* After any other failure the lock's description can be a bad pointer. */
    const struct flock *lock = (const void *)timed->detail; /* NOLINT(performance-no-int-to-ptr) */
    bool is_known = error == 0 || error == EINTR;
    struct file_range range = is_known && lock != NULL ? file_range_of(lock) : FILE_RANGE_OF_FLOCK;
    char path[DESCRIPTOR_NAME_BYTES];
    tacho_value values[] = {
        [CALL_FIELD_CALL] = tacho_text(wait_call_function(timed->call)),
        [CALL_FIELD_PATH] =
            tacho_text(descriptor_name((int)timed->object, path, sizeof path) ? path : NULL),
        [CALL_FIELD_WAIT_ERROR] = error_value(error),
        [CALL_FIELD_OFFSET] = is_known ? tacho_int(range.offset) : tacho_null(),
        [CALL_FIELD_LENGTH] = is_known ? tacho_int(range.length) : tacho_null(),
    };
    call_emit(timed, values, sizeof values / sizeof *values);
}

static void await_emit(const struct timed_call *timed, int error)
{
    bool has_info = timed->call == WAIT_CALL_waitid || timed->call == WAIT_CALL_sigtimedwait;
    /* NOLINTNEXTLINE(performance-no-int-to-ptr) */
    const siginfo_t *info = has_info && error == 0 ? (const void *)timed->detail : NULL;
    int id = timed->call == WAIT_CALL_wait4 ? (int)timed->result : (int)timed->object;
    if (info != NULL && (info->si_signo == SIGCHLD || info->si_code == SI_USER ||
                         info->si_code == SI_QUEUE || info->si_code == SI_TKILL))
        id = info->si_pid;
    tacho_value values[] = {
        [CALL_FIELD_CALL] = tacho_text(wait_call_function(timed->call)),
        [CALL_FIELD_ID] = id_value(id),
        [CALL_FIELD_WAIT_ERROR] = error_value(error),
        [CALL_FIELD_SIGNAL] = id_value(timed->kind == CALL_SIGNAL && info ? info->si_signo : 0),
    };
    call_emit(timed, values, sizeof values / sizeof *values);
}

/* The lowest that is waiting to be read from a signalfd, or 0. */
static int pending_signal(void)
{
    uint64_t pending = 0;
    if (watched_signals == 0 || syscall(SYS_rt_sigpending, &pending, sizeof pending) != 0)
        return 0;
    return __builtin_ffsll((long long)(pending & watched_signals));
}

static void loop_emit(const struct timed_call *timed)
{
    tacho_value ready = timed->result >= 0 ? tacho_int(timed->result) : tacho_null();
    if (timed->kind == CALL_LOOP_BUSY) {
        call_emit(timed, &ready, 1);
        return;
    }
    tacho_value values[] = {
        [CALL_FIELD_CALL] = tacho_text(wait_call_function(timed->call)),
        [CALL_FIELD_READY] = ready,
        [CALL_FIELD_PENDING_SIGNAL] = id_value(timed->result > 0 ? pending_signal() : 0),
    };
    call_emit(timed, values, sizeof values / sizeof *values);
}

static void marker_record(const struct timed_call *timed)
{
    const tacho_marker_type *type = sites[timed->kind].type;
    if (timed->kind == CALL_LOOP || timed->kind == CALL_LOOP_BUSY)
        loop_emit(timed);
    else if (type == &io_type)
        io_emit(timed, errno);
    else if (type == &lock_type)
        lock_emit(timed, call_error(timed, errno));
    else if (type == &wait_type)
        wait_emit(timed, call_error(timed, errno));
    else if (type == &file_lock_type)
        file_lock_emit(timed, call_error(timed, errno));
    else
        await_emit(timed, call_error(timed, errno));
}

/* On Tacho's own stack. */
static void call_record(void *pointer)
{
    struct timed_call *timed = pointer;
    int saved_errno = errno;
    bool is_held = false;
    if (timed->kind == CALL_CONDITION && gil_find(timed->object, &is_held))
        timed->kind = CALL_GIL;
    if (timed->is_due)
        account_record(thread_self, timed);
    errno = saved_errno;
    bool is_marked = timed->has_marker &&
                     call_is_long(timed->start_ticks, timed->end_ticks, timed->threshold_ticks);
    if (is_marked && timed->kind == CALL_GIL)
        gil_round_end(timed, is_held);
    else if (is_marked)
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
