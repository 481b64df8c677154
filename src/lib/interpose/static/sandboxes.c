/* Sees a program that links the archive confine itself, as lib/interpose/essential/sandboxes.c does
 * for the shared library. The definitions are weak, so a program's own win.
 */
#include "common/unwind/arch.h"
#include "lib/core/exports.h"
#include "lib/runtime/confinement.h"
#include "lib/runtime/presence.h"
#include "lib/runtime/rights.h"
#include "lib/runtime/runtime.h"

#include <errno.h>
#include <stddef.h>

#define WRAPPER __attribute__((weak, visibility("default")))
#define WORDS long a, long b, long c, long d, long e, long f, long g

/* A fully static program has no other definition to go on to. */
static long own_syscall(WORDS)
{
    long result = arch_syscall(a, (long[6]){b, c, d, e, f, g});
    if (result >= 0 || result < -4095)
        return result;
    errno = (int)-result;
    return -1;
}

static int own_prctl(int option, long a, long b, long c, long d)
{
    return (int)own_syscall(SYS_prctl, option, a, b, c, d, 0);
}

static __typeof__(&own_syscall) next_syscall = own_syscall;
static __typeof__(&own_prctl) next_prctl = own_prctl;

/* The next may be a sanitizer's, or that of a shared copy which does the recording. */
__attribute__((constructor(101))) static void next_find(void)
{
    next_syscall = export_find_next(next_find, "syscall") ?: (void *)next_syscall;
    next_prctl = export_find_next(next_find, "prctl") ?: (void *)next_prctl;
}

static __attribute__((noinline)) long confine(long number, long a, long b, long c, long d, long e)
{
    return confinement_call(number, (long[6]){a, b, c, d, e});
}

static long rights_follow(long result)
{
    if (result >= 0)
        presence_follow_rights();
    return result;
}

WRAPPER int capset(void *header, const void *sets);
int capset(void *header, const void *sets)
{
    return (int)rights_follow(next_syscall(SYS_capset, (long)header, (long)sets, 0, 0, 0, 0));
}

WRAPPER long wrapper_syscall(WORDS) __asm__("syscall");
long wrapper_syscall(WORDS)
{
    if (call_changes_rights(a, b))
        return rights_follow(next_syscall(a, b, c, d, e, f, g));
    return call_may_confine(a, b) && !runtime_is_forwarded ? confine(a, b, c, d, e, f)
                                                           : next_syscall(a, b, c, d, e, f, g);
}

WRAPPER int wrapper_prctl(int option, long a, long b, long c, long d) __asm__("prctl");
int wrapper_prctl(int option, long a, long b, long c, long d)
{
    if (call_changes_rights(SYS_prctl, option))
        return (int)rights_follow(next_prctl(option, a, b, c, d));
    return call_may_confine(SYS_prctl, option) && !runtime_is_forwarded
               ? (int)confine(SYS_prctl, option, a, b, c, d)
               : next_prctl(option, a, b, c, d);
}
