/* Records the calls that end another thread's long wait, as the markers of common/format/wakes.h.
 * All of this keeps errno, is no cancellation point, and is safe in a signal handler. */
#pragma once

#include "common/format/wakes.h"
#include "lib/probes/file_range.h"

#include <stdbool.h>
#include <stdint.h>
#include <sys/types.h>

/* On the wrapper's stack. */
struct wake {
    enum wake_kind kind;
    bool is_shared; /* with other processes, whose waiters cannot be seen */
    bool wakes_all;
    bool is_reader; /* of a rwlock */
    bool is_last_reader;
    bool is_minor; /* it may have ended no long wait, and so gives way to others */
    const char *call;
    uintptr_t caller_sp;
    uintptr_t object; /* an address, a descriptor or a signal's number */
    uint64_t ticks;
    uint64_t held_ticks; /* since when a lock was held, or 0 */
    union {
        struct file_range range;
        struct {
            pid_t pid; /* as kill() takes it; 0 with a thread */
            pid_t tid;
        };
    };
};

/* Before the real call, after which the object may be gone. Sets the times, and returns whether
 * the wake is worth a marker. */
bool wake_prepare(struct wake *wake);

/* After the real call if that returns at once, so that the waiter does not wait for the stack
 * walk. Each thread has a rate, over which wakes are only counted. */
void wake_record(const struct wake *wake);
