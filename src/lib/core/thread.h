/* What the process keeps privately about a thread, beside its slot in the region.
 *
 * Members are grouped by who may touch them. Another thread reaches one with the registry locked,
 * or with the thread pinned.
 */
#pragma once

#include "common/format/fiber.h"
#include "common/settings/settings.h"
#include "lib/core/channel.h"
#include "lib/core/lock.h"
#include "lib/core/recorder.h"
#include "lib/core/unwind/unwind.h"

#include <sys/resource.h>
#include <sys/types.h>

/* What the process keeps privately about a fiber. A thread has one of these for itself, with id
 * 0, so that a switch has no special case.
 *
 * A fiber belongs to the thread that runs it, or while it is parked to whoever the program's own
 * scheduler has handed it to. Nothing here is shared otherwise.
 *
 * It fills one cache line, which is all that a switch reads of it.
 */
struct tacho_fiber {
    _Alignas(64) uint64_t id;
    struct zone_stack *zones;
    struct fiber_state *state;
    struct fiber_batch *batch; /* NULL for a thread's own */
    uint64_t since_ticks;
    uint64_t running_ticks; /* up to since_ticks, if it is mounted */
    _Atomic uint64_t impersonated_id;
    uint32_t generation; /* of the region that `zones` and `state` are for; 0 for none */
    _Atomic bool is_excluded;
    bool has_context;   /* in `zones` */
    bool was_announced; /* its start is in the ring */
    uint8_t index;      /* in its batch */
};

/* What a switch does not need. Fibers are allocated a batch at a time, and kept for good. */
struct fiber_batch {
    _Atomic uint64_t next_free[FIBERS_PER_PAGE];
    struct zone_values *zone_values[FIBERS_PER_PAGE];
    _Atomic uint64_t page; /* generation << 32 | its offset in that region */
    struct fiber_batch *older;
    /* Has the names and parents, and stands in for a page that the region has no room for. */
    struct fiber_page own_page;
};

static inline const char *fiber_name(const struct tacho_fiber *fiber)
{
    return fiber->batch->own_page.bodies[fiber->index].name;
}

static inline bool fiber_is_excluded(const struct tacho_fiber *fiber)
{
    return atomic_load_explicit(&fiber->is_excluded, memory_order_relaxed);
}

static inline uint64_t fiber_impersonated_id(const struct tacho_fiber *fiber)
{
    return atomic_load_explicit(&fiber->impersonated_id, memory_order_relaxed);
}

enum thread_life {
    THREAD_GONE = 0, /* the slot is free */
    THREAD_FOUND,    /* found in /proc; it has not called Tacho yet */
    THREAD_ATTACHED,
    THREAD_ENDED, /* exiting, but its last destructors can still record */
};

/* See lib/probes/cpu/in_step.c. The thread and its handler write it, except at a start or stop. */
struct in_step {
    _Atomic int timer; /* the kernel's id, or -1 */
    _Atomic bool is_engaged;
    _Atomic bool is_refused; /* the timer once met a sleep */
    _Atomic bool is_paused;
    _Atomic bool is_set;
    int score;
    uint32_t call_count;
    uint64_t due_ns; /* the exact CPU time of the next sample */
    uint64_t round_ns;
    uint64_t checked_ns;
    uint64_t unmeasured_checks;
    uint64_t measured_cpu_ns;
    uint64_t measured_sleeps;
};

/* The sampler's share of a thread. See lib/probes/cpu/sampler.c. */
struct thread_sampling {
    /* Under the thread's lock. */
    _Atomic bool is_armed; /* visitors read it without */
    int timer;             /* the kernel's id, or -1 */
    uint64_t armed_cpu_ns;
    uint64_t checked_system_ns;
    uint64_t missed_samples;

    /* Written by the thread's handler. */
    _Atomic uint64_t sampled_until_ns; /* exact CPU time when armed, plus every weight since */
    _Atomic uint64_t covered_ns;
    _Atomic uint64_t skipped_ns;
    _Atomic uint64_t system_ns;
    _Atomic uint64_t
        fault_system_ns;         /* the same for lib/probes/cpu/faults.c; 0 until it is needed */
    _Atomic uint64_t weighed_ns; /* with a fast clock, the exact CPU time accounted for; or 0 */
    _Atomic int64_t tick_lag_ns; /* the part of thread_tick_lag_ns() that weights account for */
    _Atomic uint8_t quiet_ticks; /* of user time since the fast clock's last signal */
    _Atomic uint8_t fast_clock;  /* enum fast_clock_state; the service thread writes it too */

    struct in_step in_step;
};

enum {
    WAIT_PLACE_BUCKETS = 16
};

struct switch_counts {
    uint32_t sleeps;
    uint32_t preemptions;
};

/* Calls too short for a record of their own, since their last sample. */
struct short_calls {
    uint64_t ticks;
    uint64_t estimate_ticks; /* how much of that was off the CPU */
    uint64_t held_ticks;     /* how much of the balance the last settlement left them */
    uint64_t due_ticks;      /* the estimate at which to take the next sample */
};

/* See lib/probes/offcpu/account.h. Only the thread and its handlers touch it. */
struct wait_account {
    /* What every call uses. */
    _Alignas(64) uint32_t epoch; /* of the rules that it was started under, or 0 */
    uint16_t countdown;          /* calls until one is measured */
    bool is_in_call;
    bool knows_queue; /* `queued_ns` is the kernel's count */
    struct open_call *open;
    uintptr_t call_sp;
    uint64_t active_ticks;     /* the end of the last call or settlement */
    struct short_calls any;    /* those that may not have slept, of which some are measured */
    struct short_calls asleep; /* those that must have */
    uint64_t random;
    uint64_t busy_until_ticks[WAIT_PLACE_BUCKETS];

    bool has_short_sleeps; /* a measured call has slept */
    uint32_t stride;       /* calls between two that are measured, on average */
    uint32_t gap;          /* and this time */
    uint64_t measured_ticks;
    uint64_t stacks_paid_ticks;

    /* As of the last settlement. */
    uint64_t settled_ticks;
    uint64_t settled_ns;
    uint64_t cpu_ns;
    uint64_t queued_ns;
    struct switch_counts switches;
    uint64_t queue_read_ticks;
    uint64_t unsplit_ticks; /* off the CPU since then, waiting or runnable */
    int64_t balance_ticks;  /* waited, and not yet recorded */
    uint64_t queued_ticks;  /* runnable, likewise */

    struct rusage usage; /* too large for the stack of a wrapper's caller */
};

enum {
    KERNEL_NAME_BYTES = 16,
    THREAD_PINNABLE = 1 << 30,
};

struct thread_name {
    _Alignas(uint64_t) char text[THREAD_NAME_BYTES];
};

/* All zero unless the thread's creation was seen. */
struct thread_origin {
    uint64_t parent_id;
    uint32_t stack; /* the catalogue's id for the stack that created it */
};

struct live_thread {
    /* Owner only: the thread and its own signal handlers. */
    _Alignas(64) struct zone_stack *zones; /* those of `fiber` */
    struct tacho_fiber *fiber;             /* the one that it runs, or `itself` */
    struct total *first_totals;            /* the slot's first page, once it has one */
    uint32_t generation;                   /* recorder_generation() */
    struct channel channels[CHANNEL_COUNT];
    struct unwind_bounds bounds;
    struct zone_values *zone_values; /* mapped on first use, and kept with the slot */
    struct tacho_fiber itself;
    struct fiber_state own_state; /* which nobody reads */
    struct wait_account waits;

    /* Constant while the thread lives or is pinned. */
    struct slot *slot; /* but NULL until there is a region, and set under the registry's lock */
    _Atomic uint64_t id;
    uint64_t start_ns;
    pid_t tid;
    bool is_main;

    /* Atomic. */
    _Atomic bool is_muted; /* by marker_threads= */
    _Atomic bool is_registered;
    _Atomic bool is_sleeping;
    _Atomic uint32_t pins; /* their count, plus THREAD_PINNABLE until it ends */
    _Atomic uint64_t parent_id;
    _Atomic uintptr_t handle;           /* its pthread_t, or 0 until it has called Tacho */
    _Atomic uintptr_t interpreter_hint; /* interpreter_thread.hint */

    /* Under the thread's lock. */
    struct lock lock;
    bool is_recorded; /* it has a slot, and has not ended */
    bool wants_samples;
    uint32_t creating_stack;
    char kernel_name[KERNEL_NAME_BYTES];
    _Atomic uint64_t name_count; /* lib/core/latch.h: reading needs no lock */
    struct thread_name names[2];

    /* The program's own: lib/core/thread_data.h. */
    _Atomic uint32_t data_lock;
    void *data;

    /* Under the registry's lock. */
    enum thread_life life;
    struct live_thread *next_in_bucket;
    struct live_thread *next_retired;

    struct thread_sampling sampling;
    struct signal_space *_Atomic signals; /* mapped by the thread, and kept with the entry */
};

/* Never NULL: a thread without a slot points at a struct whose channels are closed. Exported for
 * the preload library. */
extern __attribute__((visibility("default")))
THREAD_LOCAL struct live_thread *thread_self __asm__("tacho_live_thread_");

/* Which fiber the calling thread runs, whom it impersonates and whether it is excluded. Kept in TLS
 * as well as in its entry, which may not exist yet and does not survive a fork. Other threads
 * change only the entry's exclusion, so that is the one that counts. */
struct thread_mount {
    struct tacho_fiber *fiber;
    uint64_t impersonated_id;
    bool is_excluded;
};

extern __attribute__((visibility("hidden"))) THREAD_LOCAL struct thread_mount thread_mount;

/* Copies the last two into the calling thread's new entry. */
void thread_restore_mount(struct live_thread *thread);

/* Excludes or includes the calling thread, whose entry this is. Takes no lock. */
void thread_set_own_excluded(struct live_thread *thread, bool is_excluded);

/* The same for any thread that is pinned. The record that it is writing may still be kept. */
void thread_set_excluded(struct live_thread *thread, bool is_excluded);

/* Tells the recording's reader that something was excluded. There must be a region. */
void exclusion_notice(void);

struct live_thread *thread_attach_slowly(void);

/* The calling thread, which gets a slot on first use. NULL if there is no room, or no region. */
static inline struct live_thread *thread_current(void)
{
    struct live_thread *thread = thread_self;
    return LIKELY(channel_state(&thread->channels[CHANNEL_EVENTS]) != CHANNEL_CLOSED)
               ? thread
               : thread_attach_slowly();
}

/* Makes the thread push its zones on the fiber's stack, and shows that to other processes. */
static inline void thread_mount_zones(struct live_thread *thread, const struct tacho_fiber *fiber)
{
    struct slot_sampling *shown = &thread->slot->sampling;
    __atomic_store_n(&thread->zones, fiber->zones, __ATOMIC_RELEASE);
    atomic_store_explicit(&shown->zones_address, (uintptr_t)fiber->zones, memory_order_relaxed);
    atomic_store_explicit(&shown->fiber_id, fiber->id, memory_order_relaxed);
}

/* Whether marker_threads= lets the thread's markers through. */
static inline bool thread_gives_markers(const struct live_thread *thread)
{
    return !atomic_load_explicit(&thread->is_muted, memory_order_relaxed);
}

/* Takes a reference, which keeps the entry from being reused. Returns false if this one has
 * ended. */
bool thread_pin(struct live_thread *thread);
void thread_unpin(struct live_thread *thread);

/* For a thread that is pinned. */
static inline bool thread_has_ended(const struct live_thread *thread)
{
    return !(atomic_load(&thread->pins) & THREAD_PINNABLE);
}

/* Whether the kernel still has a thread of this process with this id. */
bool thread_exists(pid_t tid);

/* `thread` may be NULL. */
void thread_count_loss(struct live_thread *thread, enum loss_cause cause, uint64_t records);

/* Holds a channel of the calling thread for an event, or returns NULL. `thread` may be NULL. */
struct channel *thread_hold_channel(struct live_thread *thread);

/* Counts the event for which thread_hold_channel() had no channel. */
void thread_count_unwritten(struct live_thread *thread);

enum cpu_clock {
    CPU_CLOCK_TICKS = 0, /* user and system time, charged a whole scheduler tick at a time */
    CPU_CLOCK_USER_TICKS = 1,
    CPU_CLOCK_EXACT = 2,
};

/* The kernel's encoding of a thread's CPU clock. libc offers only the exact one, and by pthread_t.
 */
static inline clockid_t thread_cpu_clock(const struct live_thread *thread, enum cpu_clock clock)
{
    return (clockid_t)(~(uint32_t)thread->tid << 3 | 4 | clock);
}

/* Stores the thread's CPU time in its slot. Returns false if the thread is gone. */
bool thread_update_cpu(struct live_thread *thread);

/* The id of the fiber that the thread runs, or else its own. */
static inline uint64_t mount_id(const struct live_thread *thread)
{
    return thread->fiber->id != 0 ? thread->fiber->id : thread->id;
}

/* The thread's system time, in whole scheduler ticks. */
uint64_t thread_system_ns(const struct live_thread *thread);

/* A thread's name, and what the filters in the settings say about it.
 *
 * The newest name wins, whether the program gave it to Tacho or to the kernel, except that the
 * kernel's is ignored while the thread is registered. Functions that change a name take the
 * thread's lock.
 */

/* Cuts the text between two UTF-8 characters if it is too long. */
struct thread_name thread_name_make(const char *text);

/* Any thread, without a lock. */
struct thread_name thread_name_read(const struct live_thread *thread);

/* For a new thread, before anybody else can see it. */
void thread_name_begin(struct live_thread *thread, const char *kernel_name);

void thread_rename(struct live_thread *thread, const char *name);

/* Reports the thread's current kernel name (comm). */
void thread_follow_kernel_name(struct live_thread *thread, const char *kernel_name);
void thread_follow_own_kernel_name(struct live_thread *thread);

/* Sets the filters for names to come. Under the profiler's lock. */
void thread_filters_configure(const struct settings *settings);

/* Applies them to a thread that was named earlier. */
void thread_filter(struct live_thread *thread);
