#include "lib/runtime/confinement.h"

#include "common/unwind/arch.h"
#include "lib/core/catalogue.h"
#include "lib/core/registry.h"
#include "lib/core/sandbox.h"
#include "lib/core/thread.h"
#include "lib/probes/cpu/hold.h"
#include "lib/probes/cpu/sampler.h"
#include "lib/probes/crash/handler.h"
#include "lib/runtime/periodic.h"
#include "lib/runtime/presence.h"
#include "lib/runtime/runtime.h"

#include <tacho/control.h>

#include <errno.h>
#include <unistd.h>

enum {
    PAGE_BYTES = 4096, /* divides every real page size */
    HANDLER_GRACE_NS = 20000000,
};

struct request {
    enum {
        REQUEST_NONE,
        REQUEST_FILTER,
        REQUEST_NO_COUNTER,
    } kind;
    unsigned flags;
    struct sock_fprog program;
};

/* Programs pass bad pointers to learn whether the kernel has seccomp. The kernel reads a new mask
 * before it finds that the request makes no sense. */
static bool range_is_readable(const void *start, size_t size_bytes)
{
    uintptr_t end = (uintptr_t)start + size_bytes;
    uintptr_t page = (uintptr_t)start & -(uintptr_t)PAGE_BYTES;
    if (page == 0 || end < page)
        return false;
    for (; page < end; page += PAGE_BYTES)
        if (sandbox_syscall(SYS_rt_sigprocmask, (long[6]){-1, (long)page, 0, 8}) == -EFAULT)
            return false;
    return true;
}

static struct request filter_request(const struct sock_fprog *program, unsigned flags)
{
    if (!range_is_readable(program, sizeof *program) || program->len == 0 ||
        program->len > BPF_MAXINSNS ||
        !range_is_readable(program->filter, program->len * sizeof *program->filter))
        return (struct request){.kind = REQUEST_NONE};
    return (struct request){.kind = REQUEST_FILTER, .flags = flags, .program = *program};
}

static struct request request_read(long number, const long arguments[static 6])
{
    const struct request strict = {.kind =
                                       REQUEST_FILTER}; /* an empty program allows Tacho nothing */
    const struct sock_fprog *program = (const struct sock_fprog *)arguments[2];
    int operation = (int)arguments[0];
    if (number == SYS_seccomp) {
        /* libseccomp asks for strict mode with a flag, to see the call fail. */
        if (operation == SECCOMP_SET_MODE_STRICT && (int)arguments[1] == 0 && program == NULL)
            return strict;
        if (operation == SECCOMP_SET_MODE_FILTER)
            return filter_request(program, (unsigned)arguments[1]);
    } else if (operation == PR_SET_SECCOMP) {
        if (arguments[1] == SECCOMP_MODE_STRICT)
            return strict;
        if (arguments[1] == SECCOMP_MODE_FILTER)
            return filter_request(program, 0);
    }
#ifdef __x86_64__
    if (number == SYS_prctl && operation == PR_SET_TSC && (int)arguments[1] == PR_TSC_SIGSEGV)
        return (struct request){.kind = REQUEST_NO_COUNTER};
#endif
    return (struct request){.kind = REQUEST_NONE};
}

/* With TSYNC alone, a thread that could not follow is the result. */
static bool request_has_succeeded(const struct request *request, long result)
{
    return result == 0 || (result > 0 && request->flags & SECCOMP_FILTER_FLAG_NEW_LISTENER);
}

static void losses_notice(const struct request *request, bool must_halt)
{
    if (request->kind == REQUEST_NO_COUNTER)
        catalogue_notice("Recording inside a process ended early, because it forbade itself the "
                         "processor's counter (PR_SET_TSC).");
    else if (must_halt)
        catalogue_notice("Recording inside a process ended early, because its seccomp filter "
                         "forbids one of clock_gettime, getpid, gettid and rt_sigprocmask.");
    if (must_halt)
        return;
    if (!sandbox_meets(NEED_SAMPLING))
        catalogue_notice("CPU sampling inside a process ended early, because its seccomp filter "
                         "forbids timers, CPU clocks or signal handlers. tacho run and tacho "
                         "record sample it from outside.");
    if (!sandbox_meets(NEED_CRASH_HANDLER))
        catalogue_notice("A crash would have no stack in a process whose seccomp filter forbids "
                         "signal handlers or tgkill.");
    if (!sandbox_meets(NEED_THREAD))
        catalogue_notice("Tacho has no thread in a process whose seccomp filter forbids one, so "
                         "waits, snapshots and periodic callbacks may be missing.");
    if (!sandbox_meets(NEED_NEXT_IMAGE))
        catalogue_notice("Programs that a process starts under its seccomp filter do not load "
                         "Tacho, because the filter could kill them for it.");
    if (!sandbox_meets(NEED_EVERYTHING))
        catalogue_notice("Tacho left out the system calls that a process's seccomp filter forbids, "
                         "so history, new threads, children and details may be missing.");
}

/* Returns whether it stopped anything. */
static bool handlers_remove(bool must_halt, bool binds_others)
{
    bool ends_sampling = must_halt || !sandbox_meets(NEED_SAMPLING);
    bool was_sampling = ends_sampling && sampler_suspend();
    if (ends_sampling)
        hold_release_all();
    /* Another thread may be in the handler still, and be unable to return from it. */
    if (was_sampling && binds_others && !sandbox_allows(SYS_rt_sigreturn) &&
        registry_live_count() > 1)
        nanosleep(&(struct timespec){0, HANDLER_GRACE_NS}, NULL);
    bool had_handler = (must_halt || !sandbox_meets(NEED_CRASH_HANDLER)) && crash_handler_remove();
    return was_sampling || had_handler;
}

/* Time stands still from here, and the held channel keeps this thread off the paths that read the
 * counter directly. Returns that channel, or NULL. */
static struct channel *recorder_halt(void)
{
    struct live_thread *thread = registry_check_pointer(thread_self);
    struct channel *channel = thread != NULL ? &thread->channels[CHANNEL_EVENTS] : NULL;
    recorder.halt = clock_read(recorder.clock);
    atomic_store(&recorder.is_halted, true);
    return channel != NULL && channel_try_hold(channel) ? channel : NULL;
}

static void recorder_unhalt(struct channel *held, bool was_on)
{
    atomic_store(&recorder.is_halted, false);
    if (held != NULL)
        channel_release(held);
    if (was_on)
        runtime_apply_quietly("on");
}

static long request_grant(const struct request *request, long number, const long arguments[6])
{
    /* A child whose fork ran no handlers makes its region while it still can. */
    if (tacho_is_active())
        thread_current();
    bool is_owner = registry_owns_region();
    bool is_borrower = registry_is_current() && !is_owner;
    bool binds_others = request->flags & SECCOMP_FILTER_FLAG_TSYNC;
    struct sandbox_filter *filter = NULL;
    if (request->kind == REQUEST_FILTER)
        filter = sandbox_announce(request->program.filter, request->program.len,
                                  is_borrower ? getpid() : 0);
    bool must_halt = !is_borrower && !recorder.is_halted &&
                     (request->kind == REQUEST_NO_COUNTER || !sandbox_meets(NEED_RECORDING));

    /* Tacho's threads leave in any case, and come back under the filter if they can: one that
     * stayed outside would be a way out of the sandbox. */
    bool is_aside = false;
    bool has_stopped = false;
    bool is_on = is_owner && tacho_is_active();
    if (is_owner && !recorder.is_halted) {
        if (is_on)
            losses_notice(request, must_halt);
        has_stopped = handlers_remove(must_halt, binds_others);
        is_aside = presence_step_aside();
        if (is_aside && binds_others)
            periodic_await_leave();
    }
    /* The first use of either ends in a futex call that pthread_once() hides. */
    bool is_last_chance = !is_borrower && !sandbox_allows(SYS_futex);
    if (is_last_chance)
        registry_self();
    if (must_halt)
        runtime_apply_quietly("off");
    else if (has_stopped || is_last_chance)
        runtime_apply_quietly("");
    struct channel *held = must_halt ? recorder_halt() : NULL;

    if (request->kind == REQUEST_NO_COUNTER && !is_borrower)
        sandbox_forbid_counter();
    sandbox_enforce(filter, binds_others);
    long result = arch_syscall(number, arguments);
    bool has_succeeded = request_has_succeeded(request, result);
    sandbox_settle(filter, has_succeeded);

    if (must_halt && sandbox_meets(NEED_RECORDING))
        recorder_unhalt(held, is_on);
    if (is_aside && !recorder.is_halted)
        presence_step_back();
    else if (has_stopped && !has_succeeded)
        runtime_apply_quietly("");
    return result;
}

long confinement_call(long number, const long arguments[static 6])
{
    int saved_errno = errno;
    sandbox_detect();
    struct request request = request_read(number, arguments);
    long result = request.kind != REQUEST_NONE ? request_grant(&request, number, arguments)
                                               : arch_syscall(number, arguments);
    errno = result < 0 ? (int)-result : saved_errno;
    return result < 0 ? -1 : result;
}
