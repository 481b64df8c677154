/* Notes what a thread waits for, once its wait has outlasted a poll. The thread does nothing for
 * this, so it needs no wrapper. */
#pragma once

#include "common/interpreter/gil_wait.h"
#include "lib/core/unwind/loader.h"
#include "lib/probes/offcpu/observation.h"

/* What all threads share. Start it zeroed. */
struct blocked_shared {
    uint64_t next_search_ticks; /* searches of the kernel's tables are rationed */
    struct image_copy image;
};

/* A thread's last endless wait for a known holder, to which it may return after a signal. */
struct held_wait {
    uint64_t futex;
    uintptr_t sp;
    uint32_t holder; /* 0 if there is no such wait */
    uint32_t doubts; /* observations that could not tell whether it has returned */
    uint64_t holder_cpu_ns;
    uint64_t blocked_ticks;
    uint64_t read_from_ticks;
    uint64_t read_to_ticks;
};

/* A thread's latest wait. Start it zeroed. */
struct blocked_wait {
    struct blocked_call call;
    uintptr_t sp;
    uint64_t cpu_ns;        /* the thread's clock, which stands still for as long as it waits */
    uint64_t blocked_ticks; /* when it was found in the call */

    uint64_t next_ticks;      /* when to read it again; UINT64_MAX for never */
    uint64_t read_from_ticks; /* around the last read of the holder */
    uint64_t read_to_ticks;

    struct held_wait earlier;
    bool is_for_gil;
    struct gil_round round; /* its last look at a wait for that */
};

/* Call before the observation is used, since it may rename the call. */
void blocked_name_call(struct observation *observation);

/* Call after each observation of the thread. Returns whether it may be back in a wait that a
 * signal or the end of a round interrupted, which is then to be noted at once. */
bool blocked_begin(struct blocked_wait *wait, const struct observation *observation);

/* Call at each poll that finds the thread not to have run. It is pinned, and has an open wait.
 * `directory` is /proc/self/task. */
void blocked_note(struct blocked_shared *shared, int directory, const struct live_thread *thread,
                  struct blocked_wait *wait);
