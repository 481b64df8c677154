/* Brackets a call for lib/probes/timed_calls.h.
 *
 * The real call is made exactly once, with the same arguments, and nothing is held meanwhile. So
 * results, errno, cancellation and a longjmp from a handler are the C library's own.
 *
 * A system call leaves the caches and the TLB cold, so the usual call stays within its wrapper.
 */
#pragma once

#include "lib/interpose/essential/sleep_guard.h"
#include "lib/probes/offcpu/account.h"
#include "lib/probes/offcpu/open_call.h"

/* The thresholds are read first, which orders the rest after timed_calls_configure(). */
static inline uint64_t call_threshold(enum call_kind kind)
{
    return kind < CALL_KIND_COUNT ? call_rules.threshold_ticks[kind] : 0;
}

static inline bool calls_are_noted(void)
{
    return call_rules.epoch != 0;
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

static __attribute__((noinline, cold, unused)) uint64_t call_now_slowly(void)
{
    return clock_ns(CLOCK_MONOTONIC);
}

static inline uint64_t call_now(void)
{
    return LIKELY(call_rules.clock == CLOCK_KIND_COUNTER) ? clock_counter() : call_now_slowly();
}

static inline uint32_t place_of(const void *caller_pc, uintptr_t caller_sp)
{
    uint64_t hash = ((uintptr_t)caller_pc ^ caller_sp << 20) * UINT64_C(0x9e3779b97f4a7c15);
    return (uint32_t)(hash >> 32) | 1;
}

static inline __attribute__((always_inline)) void call_begin(struct timed_call *timed)
{
    struct wait_account *account = &thread_self->waits;
    uint32_t epoch = atomic_load_explicit(&call_rules.epoch, memory_order_acquire);
    bool is_noted = epoch != 0 && (LIKELY(account->epoch == epoch && !account->is_in_call) ||
                                   tacho_runtime_hooks_.call_begin_unusual(timed));
    timed->start_ticks = call_now();
    if (!is_noted)
        return;
    timed->is_noted = true;
    timed->place = place_of(__builtin_return_address(0), timed->caller_sp);
    if (LIKELY(!timed->is_nested) && UNLIKELY(account_call_begin(account, timed)))
        tacho_runtime_hooks_.call_prepare(timed);
    open_call_begin(account, &timed->note);
}

/* Returns false if there is more to do. */
static inline __attribute__((always_inline)) bool call_end_quickly(struct timed_call *timed)
{
    if (UNLIKELY(call_is_long(timed->start_ticks, timed->end_ticks, timed->threshold_ticks)))
        return false;
    if (!timed->is_noted)
        return true;
    struct wait_account *account = &thread_self->waits;
    if (UNLIKELY(timed->is_nested || timed->weight != 0 || account->epoch == 0))
        return false;
    if (UNLIKELY(account_call_end(account, timed))) {
        timed->is_due = true;
        return false;
    }
    open_call_end(account);
    return true;
}

static inline __attribute__((always_inline)) void call_end(struct timed_call *timed)
{
    timed->end_ticks = call_now();
    if (UNLIKELY(!call_end_quickly(timed)))
        tacho_runtime_hooks_.call_end_unusual(timed);
}

#define CALL_TIMED(timed, is_wait, real_call)                     \
    __extension__({                                               \
        call_begin(timed);                                        \
        __auto_type returned = SLEEP_GUARDED(is_wait, real_call); \
        (timed)->result = returned;                               \
        call_end(timed);                                          \
        returned;                                                 \
    })

/* A wrapper for any function of up to seven integers or pointers, which `applies`, `object` and
 * `its_detail` know as a to g. */
#define WRAP_WORDS(is_marked, applies, WAIT, name, shown, kind, is_wait, object, its_detail)  \
    static long (*_Atomic next_##name)(WORDS);                                                \
    WRAPPER long wrapper_##name(WORDS) __asm__(#name);                                        \
    long wrapper_##name(WORDS)                                                                \
    {                                                                                         \
        if (next_##name == NULL)                                                              \
            next_##name = real_find(#name);                                                   \
        long (*next)(WORDS) = next_##name;                                                    \
        if ((applies) && (calls_are_noted() || ((is_marked) && call_threshold(kind) != 0))) { \
            struct timed_call timed;                                                          \
            timed_init(&timed, kind, WAIT_CALL_##shown, (uintptr_t)(object));                 \
            timed.has_marker = is_marked;                                                     \
            timed.detail = (uintptr_t)(its_detail);                                           \
            return CALL_TIMED(&timed, is_wait, WAIT(next(a, b, c, d, e, f, g)));              \
        }                                                                                     \
        if ((applies) && ((is_wait) || sleep_guard.is_needed))                                \
            return SLEEP_GUARDED(is_wait, WAIT(next(a, b, c, d, e, f, g)));                   \
        return next(a, b, c, d, e, f, g);                                                     \
    }

/* These give waits but no marker. */
#define WRAP_NOTED_IF(...) WRAP_WORDS(false, __VA_ARGS__, 0)
#define WRAP_NOTED(...) WRAP_NOTED_IF(true, PLAIN_WAIT, __VA_ARGS__)
#define WRAP_MASKED(name, shown, kind, object) \
    WRAP_NOTED_IF(true, MASKED_WAIT, name, shown, kind, true, object)
