/* Wrappers that time a call and record it if it was long. Include this first.
 *
 * Each makes the real call exactly once, with the same arguments, and holds nothing meanwhile. So
 * results, errno, cancellation and a longjmp from a handler are the C library's own.
 */
#pragma once

/* These would define, or rename, the functions that are wrapped. */
#undef _FORTIFY_SOURCE
#undef _FILE_OFFSET_BITS
#undef _TIME_BITS

#include "lib/interpose/essential/sleep_guard.h"

/* The thresholds are read first, which orders the rest after timed_calls_configure(). */
static inline uint64_t call_threshold(enum call_kind kind)
{
    return tacho_runtime_hooks_.call_rules->threshold_ticks[kind];
}

static inline uint64_t call_now(void)
{
    return clock_ticks(tacho_runtime_hooks_.call_rules->clock);
}

/* Counters on two cores can differ by a few ticks, so the end may be before the start. */
static inline bool call_is_long(uint64_t start_ticks, uint64_t end_ticks, uint64_t threshold_ticks)
{
    return end_ticks > start_ticks && end_ticks - start_ticks >= threshold_ticks;
}

#define CALL_GUARDED(which, real_call) \
    SLEEP_GUARDED((which) == CALL_SLEEP || (which) == CALL_CONDITION, real_call)

/* The rest of a wrapper's body. It returns `real_call`; what follows that is members of struct
 * timed_call, which are evaluated after the call. */
#define RETURN_TIMED(which, name, real_call, ...)                               \
    uint64_t threshold_ticks = call_threshold(which);                           \
    if (threshold_ticks == 0)                                                   \
        return CALL_GUARDED(which, real_call);                                  \
    uint64_t start_ticks = call_now();                                          \
    __auto_type result = CALL_GUARDED(which, real_call);                        \
    uint64_t end_ticks = call_now();                                            \
    if (UNLIKELY(call_is_long(start_ticks, end_ticks, threshold_ticks)))        \
        tacho_runtime_hooks_.call_record(                                       \
            &(struct timed_call){.kind = (which),                               \
                                 .call = (name),                                \
                                 .start_ticks = start_ticks,                    \
                                 .end_ticks = end_ticks,                        \
                                 .caller_sp = (uintptr_t)__builtin_dwarf_cfa(), \
                                 .result = result,                              \
                                 __VA_ARGS__});                                 \
    return result

/* NOLINTBEGIN(bugprone-macro-parentheses): parameters and arguments bring their own. */

/* `shown` is the name that the program's source has for a fortified or 64-bit variant. */
#define WRAP_TIMED_AS(which, type, name, shown, parameters, arguments, ...) \
    type name parameters;                                                   \
    REAL(name)                                                              \
    WRAPPER type name parameters                                            \
    {                                                                       \
        RETURN_TIMED(which, #shown, real_##name() arguments, __VA_ARGS__);  \
    }

/* NOLINTEND(bugprone-macro-parentheses) */

#define WRAP_TIMED(which, type, name, ...) WRAP_TIMED_AS(which, type, name, name, __VA_ARGS__)
