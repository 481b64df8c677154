/* Which addresses this process's threads wait on, and since when, so that a thread that wakes one
 * can tell whether the wait was long. Lock-free, and safe in a signal handler.
 *
 * The table only decides which wakes are recorded; readers match them to waits by the whole
 * address. So a collision can add a marker or shorten a hold, but never names the wrong thread.
 * A thread has one entry: if a longjmp or a cancellation leaves it behind, it lasts until the
 * thread's next wait or its end.
 */
#pragma once

#include <stdbool.h>
#include <stdint.h>

/* On the waiter's stack. */
struct waiter {
    uintptr_t address;
    uintptr_t mutex; /* that a wait for a condition takes again, or 0 */
    uint32_t releases;
    uint64_t first_round_ticks; /* when an earlier call began this wait, or 0 */
};

void waiter_enter(struct waiter *waiter, uint64_t now_ticks);

/* Returns how often a lock at the address was released meanwhile, or more after a collision. */
uint32_t waiter_leave(const struct waiter *waiter);

/* The calling thread is about to wait on the address again, as a further round of the same wait. */
void waiter_expect_round(uintptr_t address, uint64_t first_round_ticks, uint64_t now_ticks);

/* Removes the calling thread's entry, if it has one. */
void waiter_abandon(void);

/* In a forked child, whose parent's threads wait no more. */
void waiters_reset(void);

bool waiters_exist(uintptr_t address);

/* When the longest wait began, or 0 if there is none. */
uint64_t waiters_since(uintptr_t address, uint64_t now_ticks);

/* From now, one or all of a condition's waiters count as waiting for their mutex. */
void waiters_note_signal(uintptr_t condition, bool wakes_all, uint64_t now_ticks);

/* The last release that waiters_note_release() saw, or a later time. */
uint64_t waiters_last_release(uintptr_t lock);

/* Returns since when the calling thread has had the lock: the last release by another thread, or
 * by itself after `long_ticks` or more. */
uint64_t waiters_note_release(uintptr_t lock, uint64_t now_ticks, uint64_t long_ticks);
