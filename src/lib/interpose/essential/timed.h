/* Wrappers that time a call and record it if it was long. Include this first. */
#pragma once

/* These would define, or rename, the functions that are wrapped. */
#undef _FORTIFY_SOURCE
#undef _FILE_OFFSET_BITS
#undef _TIME_BITS

#include "lib/interpose/essential/noted.h"

#include <pthread.h>

/* libc tells another thread's id only as part of its CPU clock. It is 0 once the thread has ended.
 */
static inline pid_t thread_id_of(pthread_t thread)
{
    clockid_t clock;
    return thread != 0 && pthread_getcpuclockid(thread, &clock) == 0 ? ~(clock >> 3) : 0;
}

#define RETURN_TIMED_AS(which, shown, real_call, timed_call_made, object, holder) \
    bool keeps_time = (which) == CALL_SLEEP || (which) == CALL_CONDITION;         \
    if (call_threshold(which) == 0 && !calls_are_noted())                         \
        return SLEEP_GUARDED(keeps_time, real_call);                              \
    struct timed_call timed;                                                      \
    timed_init(&timed, which, shown, (uintptr_t)(object));                        \
    timed.has_marker = true;                                                      \
    timed.holder_tid = holder;                                                    \
    return CALL_TIMED(&timed, keeps_time, timed_call_made)

/* The rest of a wrapper's body. It returns `real_call`. */
#define RETURN_TIMED(which, shown, real_call, object, holder) \
    RETURN_TIMED_AS(which, shown, real_call, real_call, object, holder)

/* The same for a wait that another thread ends: see lib/interpose/essential/awaited.h. */
#define RETURN_AWAITED(which, shown, real_call, object, holder, mutex) \
    RETURN_TIMED_AS(which, shown, real_call, AWAITED(timed, mutex, real_call), object, holder)

/* NOLINTBEGIN(bugprone-macro-parentheses): parameters and arguments bring their own. */

/* `shown` is the name that the program's source has for a fortified or 64-bit variant. */
#define WRAP_TIMED_AS(which, type, name, shown, parameters, arguments, object)      \
    type name parameters;                                                           \
    REAL(name)                                                                      \
    WRAPPER type name parameters                                                    \
    {                                                                               \
        RETURN_TIMED(which, WAIT_CALL_##shown, real_##name() arguments, object, 0); \
    }

/* NOLINTEND(bugprone-macro-parentheses) */

#define WRAP_TIMED(which, type, name, ...) WRAP_TIMED_AS(which, type, name, name, __VA_ARGS__)
