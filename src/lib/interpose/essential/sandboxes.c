/* Sees the program confine itself (lib/runtime/confinement.h), and sees a thread rename itself,
 * since no thread of Tacho's may be there to notice. */
#include "common/unwind/arch.h"
#include "lib/interpose/essential/futexes.h"
#include "lib/interpose/essential/sleep_guard.h"
#include "lib/probes/streams/traffic.h"
#include "lib/runtime/confinement.h"
#include "lib/runtime/rights.h"

#include <errno.h>
#include <unistd.h>

static __attribute__((noinline)) long confine(long number, long a, long b, long c, long d, long e)
{
    return tacho_runtime_hooks_.confine(number, (long[6]){a, b, c, d, e});
}

/* Like libc's, it passes on four arguments however many it was given. */
WRAPPER int wrapper_prctl(int option, long a, long b, long c, long d) __asm__("prctl");
int wrapper_prctl(int option, long a, long b, long c, long d)
{
    if (call_may_confine(SYS_prctl, option))
        return (int)confine(SYS_prctl, option, a, b, c, d);
    long result = arch_syscall(SYS_prctl, (long[6]){option, a, b, c, d});
    if (result < 0) {
        errno = (int)-result;
        return -1;
    }
    if (call_changes_rights(SYS_prctl, option))
        tacho_runtime_hooks_.rights_changed();
    if (option == PR_SET_NAME) {
        char name[16] = "";
        for (size_t i = 0; i < sizeof name - 1 && ((const char *)a)[i] != '\0'; i++)
            name[i] = ((const char *)a)[i];
        int saved_errno = errno;
        tacho_runtime_hooks_.thread_renamed(gettid(), name);
        errno = saved_errno;
    }
    return (int)result;
}

REAL(syscall)

static __attribute__((noinline)) long guarded_syscall(WORDS)
{
    return SLEEP_GUARDED(false, real_syscall()(a, b, c, d, e, f, g));
}

static __attribute__((noinline)) long noted_syscall(WORDS)
{
    if (a == SYS_exit)
        tacho_runtime_hooks_.thread_exiting((int)b);
    long result = real_syscall()(a, b, c, d, e, f, g);
    if (result >= 0)
        tacho_runtime_hooks_.rights_changed();
    return result;
}

/* Ends in a tail call, as SYS_vfork needs. */
WRAPPER long wrapper_syscall(WORDS) __asm__("syscall");
long wrapper_syscall(WORDS)
{
    if (a == SYS_futex)
        return futex_call(b, c, d, e, f, g);
    if (a == SYS_close) /* as libuv does, to avoid a cancellation point */
        traffic_close((unsigned)b, (unsigned)b);
    if (call_may_confine(a, b))
        return confine(a, b, c, d, e, f);
    if (a == SYS_exit || call_changes_rights(a, b))
        return noted_syscall(a, b, c, d, e, f, g);
    __typeof__(&syscall) next = found_syscall();
    return sleep_guard.is_needed || next == NULL ? guarded_syscall(a, b, c, d, e, f, g)
                                                 : next(a, b, c, d, e, f, g);
}
