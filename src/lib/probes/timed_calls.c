#include "lib/probes/timed_calls.h"

#include "lib/api/markers.h"
#include "lib/core/registry.h"
#include "lib/probes/crash/handler.h"

#include <tacho/categories.h>

#include <arpa/inet.h>
#include <errno.h>
#include <fcntl.h>
#include <stdbool.h>
#include <stdio.h>
#include <string.h>
#include <sys/param.h>
#include <sys/syscall.h>
#include <sys/un.h>
#include <unistd.h>

/* Says what one of the host's descriptors leads to. Safe in a signal handler.
 *
 * Asks the kernel each time. A table would go stale with every close and dup that no wrapper
 * sees.
 */

enum {
    DESCRIPTOR_NAME_BYTES = 512 /* it is on the host's stack */
};

union address {
    struct sockaddr any;
    struct sockaddr_in v4;
    struct sockaddr_in6 v6;
    struct sockaddr_un local;
};

/* `call` is SYS_getpeername or SYS_getsockname. Changes nothing if it returns false. */
static bool socket_name(long call, int descriptor, char name[DESCRIPTOR_NAME_BYTES])
{
    union address address;
    memset(&address, 0, sizeof address);
    if (syscall(call, descriptor, &address, &(socklen_t){sizeof address}) != 0)
        return false;

    char host[INET6_ADDRSTRLEN];
    const char *path = address.local.sun_path;
    bool is_abstract = path[0] == '\0';
    if (address.any.sa_family == AF_INET && address.v4.sin_port != 0)
        (void)snprintf(name, DESCRIPTOR_NAME_BYTES, "%s:%u",
                       inet_ntop(AF_INET, &address.v4.sin_addr, host, sizeof host),
                       ntohs(address.v4.sin_port));
    else if (address.any.sa_family == AF_INET6 && address.v6.sin6_port != 0)
        (void)snprintf(name, DESCRIPTOR_NAME_BYTES, "[%s]:%u",
                       inet_ntop(AF_INET6, &address.v6.sin6_addr, host, sizeof host),
                       ntohs(address.v6.sin6_port));
    else if (address.any.sa_family == AF_UNIX && path[is_abstract] != '\0')
        (void)snprintf(name, DESCRIPTOR_NAME_BYTES, "unix:%s%.*s", is_abstract ? "@" : "",
                       (int)sizeof address.local.sun_path - is_abstract, path + is_abstract);
    else
        return false;
    return true;
}

/* A file's path, a socket's peer, a listener's own address, or else the kernel's word such as
 * "pipe:[123]". One that is too long ends in "...". Returns false if there is none. */
static __attribute__((noinline)) bool descriptor_name(int descriptor,
                                                      char name[DESCRIPTOR_NAME_BYTES])
{
    if (descriptor < 0)
        return false;
    if (socket_name(SYS_getpeername, descriptor, name) ||
        socket_name(SYS_getsockname, descriptor, name))
        return true;

    char link[40];
    (void)snprintf(link, sizeof link, "/proc/thread-self/fd/%d", descriptor);
    long length = syscall(SYS_readlinkat, AT_FDCWD, link, name, DESCRIPTOR_NAME_BYTES);
    if (length == DESCRIPTOR_NAME_BYTES)
        memcpy(name + length - sizeof "...", "...", sizeof "...");
    else if (length > 0)
        name[length] = '\0';
    return length > 0;
}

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

_Alignas(64) struct call_rules call_rules;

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
    int descriptor = timed->kind == CALL_OPEN ? (int)timed->result : timed->descriptor;
    char name[DESCRIPTOR_NAME_BYTES];
    const char *path = descriptor_name(descriptor, name) ? name : NULL;
    /* After any other failure the kernel may not have read the path, so it can be a bad pointer. */
    if (timed->kind == CALL_OPEN && has_failed &&
        (error == ENOENT || error == EACCES || error == EEXIST || error == EINTR))
        path = timed->path;

    bool has_bytes = !has_failed && (timed->kind == CALL_READ || timed->kind == CALL_WRITE);
    tacho_value values[] = {
        [CALL_FIELD_CALL] = tacho_text(timed->call),
        [CALL_FIELD_PATH] = tacho_text(path),
        [CALL_FIELD_FD] = descriptor >= 0 ? tacho_int(descriptor) : tacho_null(),
        [CALL_FIELD_BYTES] = has_bytes ? tacho_uint((uint64_t)timed->result) : tacho_null(),
        [CALL_FIELD_ERROR] = tacho_text(has_failed ? strerrorname_np(error) : NULL),
    };
    call_emit(timed, values, sizeof values / sizeof *values);
}

static void lock_emit(const struct timed_call *timed)
{
    tacho_value values[] = {
        [CALL_FIELD_CALL] = tacho_text(timed->call),
        [CALL_FIELD_ADDRESS] =
            timed->address != NULL ? tacho_pointer(timed->address) : tacho_null(),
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
        call_emit(timed, (tacho_value[]){tacho_text(timed->call), ready}, 2);
}

void call_record(const struct timed_call *timed)
{
    if (!thread_may_record_calls())
        return;
    if (crash_stack_is_cramped()) {
        thread_count_loss(thread_current(), LOSS_BUSY, 1);
        return;
    }
    int saved_errno = errno;
    if (timed->kind == CALL_LOOP || timed->kind == CALL_LOOP_BUSY)
        loop_emit(timed);
    else if (sites[timed->kind].type == &io_type)
        io_emit(timed, saved_errno);
    else
        lock_emit(timed);
    bool is_wait = timed->kind == CALL_LOOP || timed->kind == CALL_SLEEP;
    recorder.hooks->safe_point(is_wait ? SAFE_POINT_WAIT : SAFE_POINT_CALL);
    errno = saved_errno;
}
