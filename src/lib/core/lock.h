/* A lock for short sections that a signal handler may also need.
 *
 * The holder has every signal blocked, so no handler can interrupt it and then wait for it. Zero is
 * unlocked, so a lock in memory that fork wipes is free in the child.
 *
 * A thread takes locks in the order of enum lock_rank, at most one of each, and gives them back in
 * reverse. Without NDEBUG that is asserted, which also catches taking one twice.
 */
#pragma once

#include <signal.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdint.h>

enum lock_rank {
    LOCK_PROFILER, /* settings, start and stop: lib/runtime/control.c */
    LOCK_REGISTRY,
    LOCK_THREAD,
    LOCK_SIGNALS,  /* the program's dispositions: lib/probes/crash/handler.c */
    LOCK_MAPPINGS, /* lib/probes/heap_ranges.c */
};

struct lock {
    _Atomic uint32_t state;
    uint64_t holder_mask; /* from signals_hold() */
};

void lock_take(struct lock *lock, enum lock_rank rank);
/* Returns false if another thread holds it. Only for a thread that blocks all signals anyway. */
bool lock_try(struct lock *lock, enum lock_rank rank);
void lock_give(struct lock *lock, enum lock_rank rank);

/* Blocks signals as a lock does, and returns what signals_release() takes. Pairs nest for free. */
uint64_t signals_hold(void);
void signals_release(uint64_t mask);

/* By the calling thread. */
bool lock_is_any_held(void);

/* Sleeps while *word is `expected`, for at most `timeout_ns`; 0 is for ever. May return early. */
void futex_wait(_Atomic uint32_t *word, uint32_t expected, uint64_t timeout_ns);
void futex_wake(_Atomic uint32_t *word, int waiters);
