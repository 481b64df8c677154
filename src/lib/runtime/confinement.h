/* The calls by which a program confines itself: to a seccomp filter, to strict mode, or to doing
 * without the processor's counter. */
#pragma once

#include <linux/seccomp.h>
#include <stdbool.h>
#include <sys/prctl.h>
#include <sys/syscall.h>

static inline __attribute__((always_inline)) bool call_may_confine(long number, long first)
{
    return number == SYS_seccomp ||
           (number == SYS_prctl && ((int)first == PR_SET_SECCOMP || (int)first == PR_SET_TSC));
}

/* Stops whatever of Tacho would not survive the call, and makes it as syscall() would. */
long confinement_call(long number, const long arguments[static 6]);
