/* The state of the one recorder in a process.
 *
 * Unless it says otherwise, everything in this folder is safe in a signal handler and keeps errno.
 */
#pragma once

#include "format/clock.h"
#include "format/region.h"

#define LIKELY(condition) __builtin_expect(!!(condition), 1)
#define UNLIKELY(condition) __builtin_expect(!!(condition), 0)

#pragma GCC visibility push(hidden)

struct thread;

/* What the recorder needs from the layers that are built on it. */
struct recorder_hooks {
    /* Called by the first entry into a child that was forked without running atfork handlers. */
    void (*forked)(void);
    /* Both are called with the registry locked, on the thread itself or on the service thread. */
    void (*thread_started)(struct thread *thread);
    void (*thread_ending)(struct thread *thread);
};

struct recorder {
    /* Set once. A forked child maps its own region at the same address. */
    struct region_header *region;
    enum clock_kind clock;
    const struct recorder_hooks *hooks;
};

extern struct recorder recorder;

/* Zeroed memory that reads as zero again in a forked child, however it was forked. NULL if there is
 * none. Pages cost nothing until they are touched. */
void *recorder_map_private(size_t size_bytes);

/* Says what the inline tests in the public header let through: TACHO_GATE_*_ bits. */
void recorder_set_gate(uint32_t bits);

static inline uint64_t recorder_now(void)
{
    return clock_ticks(recorder.clock);
}

/* Measures the tick against the time since the region was made, so nobody sleeps to calibrate. */
uint64_t recorder_ticks_in(uint64_t duration_ns);

#pragma GCC visibility pop
