/* The state of the one recorder in a process.
 *
 * Unless it says otherwise, everything in this folder is safe in a signal handler and keeps errno.
 */
#pragma once

#include "common/format/clock.h"
#include "common/format/region.h"

#include <signal.h>

#define LIKELY(condition) __builtin_expect(!!(condition), 1)
#define UNLIKELY(condition) __builtin_expect(!!(condition), 0)

/* Sanitizers call the wrappers before they are ready for instrumented code. */
#define UNCHECKED __attribute__((no_sanitize("address", "thread", "undefined")))

/* In the kernel's mask, which is the first word of a sigset_t. */
#define SIGNAL_BIT(signal) (UINT64_C(1) << ((signal)-1))

/* Any other model may allocate on a thread's first use, which can be in a signal handler. The
 * loader keeps about 1.5 KiB of this kind for all libraries that arrive by dlopen, so use little.
 */
#define THREAD_LOCAL __attribute__((tls_model("initial-exec"))) _Thread_local

#pragma GCC visibility push(hidden)

struct live_thread;

/* Where one of the program's threads is when it does the service thread's work. */
enum safe_point {
    SAFE_POINT_SAMPLE, /* in the sampler's handler, with SAFE_POINT_STACK_BYTES to spare */
    SAFE_POINT_CALL,   /* in a wrapper, which a signal handler or an allocator may have called */
    SAFE_POINT_ZONE,   /* at the begin of a zone */
    SAFE_POINT_WAIT,   /* in that of a sleep or a poll, which an allocator does not call */
};

enum {
    SAFE_POINT_STACK_BYTES = 24 << 10
};

/* What the recorder needs from the layers that are built on it. */
struct recorder_hooks {
    /* Called by the first entry into a child that was forked without running atfork handlers. */
    void (*forked)(void);
    /* Its recording has started or ended, or it has a new name. Called with its lock held. */
    void (*thread_changed)(struct live_thread *thread);
    /* The calling thread has just got a slot: mounts the fiber that it was already running. */
    void (*fiber_restore)(struct live_thread *thread);
    /* The thread is ending: parks the fiber that it runs, if any. */
    void (*fiber_leave)(struct live_thread *thread);
    /* A fatal fault has been recorded. Called in a signal handler. */
    void (*crashed)(void);
    /* A sample has found the calling thread with this stack pointer. */
    void (*thread_seen)(struct live_thread *thread, uintptr_t sp);
    /* The calling thread may do work for which there is no service thread. */
    void (*safe_point)(enum safe_point point);
    /* The sampler's handler has a signal that no running clock sent. */
    void (*stray_signal)(int signal, siginfo_t *info, ucontext_t *context);
    /* Gives whoever holds the task clocks a round. */
    void (*await_service)(void);
    /* The calling thread has left the registry, as it ends. No lock is held. */
    void (*thread_exited)(void);
    /* A zone that has just ended on the calling thread was longer than its budget. */
    void (*over_budget)(uint64_t thread_id, uint32_t site, uint64_t start_ticks);
};

struct recorder {
    /* Set once. A forked child maps its own region at the same address. */
    struct region_header *region;
    enum clock_kind clock;
    const struct recorder_hooks *hooks;

    _Atomic bool is_totals_only;

    /* A sandbox has ended the recording for good, and may forbid reading any clock. */
    _Atomic bool is_halted;
    struct clock_reading halt;
};

extern struct recorder recorder;

/* Zeroed memory that reads as zero again in a forked child, however it was forked. NULL if there is
 * none. Pages cost nothing until they are touched. */
void *recorder_map_private(size_t size_bytes);

/* The same for what is never unmapped, which can share one mapping. Under the profiler's lock, or
 * to make that lock. */
void *recorder_allocate_private(size_t size_bytes);

/* The pages that exist of the region, of those mappings and of the library's zeroed variables. */
size_t recorder_resident_bytes(bool has_region);

struct address_range {
    uintptr_t start;
    uintptr_t end;
};

enum {
    OWN_RANGE_COUNT = 2
};

/* The whole pages of the region and of those variables. False if there is no region. */
bool recorder_own_ranges(struct address_range ranges[OWN_RANGE_COUNT]);

/* Says what the inline tests in the public header let through: TACHO_GATE_*_ bits. */
void recorder_set_gate(uint32_t bits);

/* The word that tacho_gate_ leads to, unless the program has a copy of the library too. */
const uint32_t *recorder_gate(void);

static inline bool recorder_gate_is_open(uint32_t bits)
{
    return (__atomic_load_n(recorder_gate(), __ATOMIC_RELAXED) & bits) != 0;
}

static inline uint64_t recorder_now(void)
{
    return UNLIKELY(recorder.is_halted) ? recorder.halt.ticks : clock_ticks(recorder.clock);
}

static inline struct clock_reading recorder_read_clock(void)
{
    return recorder.is_halted ? recorder.halt : clock_read(recorder.clock);
}

/* Counters on two cores can differ by a few ticks. */
static inline uint64_t ticks_between(uint64_t earlier, uint64_t later)
{
    return later > earlier ? later - earlier : 0;
}

/* Tells this region from that of the process which forked this one. Never 0. */
static inline uint32_t recorder_generation(void)
{
    return (uint32_t)recorder.region->identity.region_id | 1;
}

/* Measures the tick against the time since the region was made, so nobody sleeps to calibrate. */
uint64_t recorder_ticks_in(uint64_t duration_ns);

/* Whether a thread that is about to record must pass a safe point first. There must be a region. */
static inline bool recorder_is_summoned(void)
{
    return atomic_load_explicit(&recorder.region->is_summoned, memory_order_relaxed) != 0;
}

static inline void recorder_heed_summons(enum safe_point point)
{
    if (recorder.region != NULL && UNLIKELY(recorder_is_summoned()))
        recorder.hooks->safe_point(point);
}

/* Wakes the service thread, if there is one. */
void recorder_wake_service(void);

#pragma GCC visibility pop
