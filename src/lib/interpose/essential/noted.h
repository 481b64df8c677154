/* Brackets a call for lib/probes/timed_calls.h.
 *
 * The real call is made exactly once, with the same arguments, and nothing is held meanwhile. So
 * results, errno, cancellation and a longjmp from a handler are the C library's own.
 */
#pragma once

#include "lib/interpose/essential/sleep_guard.h"

/* The thresholds are read first, which orders the rest after timed_calls_configure(). */
static inline uint64_t call_threshold(enum call_kind kind)
{
    return kind < CALL_KIND_COUNT ? tacho_runtime_hooks_.call_rules->threshold_ticks[kind] : 0;
}

static inline bool calls_are_noted(void)
{
    return tacho_runtime_hooks_.call_rules->epoch != 0;
}

/* For the wrapper's own body, whose caller it names. */
static inline __attribute__((always_inline)) void
timed_init(struct timed_call *timed, enum call_kind kind, enum wait_call call, uintptr_t object)
{
    __builtin_memset(timed, 0, offsetof(struct timed_call, sleeps));
    timed->threshold_ticks = call_threshold(kind);
    timed->kind = (uint8_t)kind;
    timed->call = call;
    timed->object = object;
    timed->caller_sp = (uintptr_t)__builtin_dwarf_cfa();
}

#define CALL_TIMED(timed, is_wait, real_call)                                \
    __extension__({                                                          \
        tacho_runtime_hooks_.call_begin(timed, __builtin_return_address(0)); \
        __auto_type returned = SLEEP_GUARDED(is_wait, real_call);            \
        (timed)->result = returned;                                          \
        tacho_runtime_hooks_.call_end(timed);                                \
        returned;                                                            \
    })

/* A wrapper that gives waits but no marker, for any function of up to seven integers or pointers,
 * which `applies` and `object` know as a to g. */
#define WRAP_NOTED_IF(applies, WAIT, name, shown, kind, is_wait, object)         \
    static long (*_Atomic next_##name)(WORDS);                                   \
    WRAPPER long wrapper_##name(WORDS) __asm__(#name);                           \
    long wrapper_##name(WORDS)                                                   \
    {                                                                            \
        if (next_##name == NULL)                                                 \
            next_##name = real_find(#name);                                      \
        long (*next)(WORDS) = next_##name;                                       \
        if ((applies) && calls_are_noted()) {                                    \
            struct timed_call timed;                                             \
            timed_init(&timed, kind, WAIT_CALL_##shown, (uintptr_t)(object));    \
            return CALL_TIMED(&timed, is_wait, WAIT(next(a, b, c, d, e, f, g))); \
        }                                                                        \
        if ((applies) && ((is_wait) || sleep_guard.is_needed))                   \
            return SLEEP_GUARDED(is_wait, WAIT(next(a, b, c, d, e, f, g)));      \
        return next(a, b, c, d, e, f, g);                                        \
    }
#define WRAP_NOTED(...) WRAP_NOTED_IF(true, PLAIN_WAIT, __VA_ARGS__)
#define WRAP_MASKED(name, shown, kind, object) \
    WRAP_NOTED_IF(true, MASKED_WAIT, name, shown, kind, true, object)
