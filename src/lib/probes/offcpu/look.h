/* One look at another thread, which is neither signalled nor stopped for it. */
#pragma once

#include "common/unwind/blocked.h"
#include "lib/core/stacks.h"
#include "lib/probes/offcpu/task.h"

/* Start it zeroed. */
struct look {
    uint64_t ticks;
    uintptr_t sp; /* if it is known to wait there, else 0 */
    uint64_t cpu_ns;
    struct task_schedule schedule; /* left as it was if it cannot be read */
    /* The last time that the thread is known to have run, from its zones and markers; or 0. */
    uint64_t active_ticks;
    struct wait_place place;  /* without native frames, unless its state is SAMPLE_WAIT */
    struct blocked_call call; /* likewise */

    struct blocked_walker walker;
    struct stack_workspace workspace;
};

/* The thread is pinned, and its CPU clock has just read `cpu_ns`. */
void look_take(struct look *look, int directory, const struct live_thread *thread, uint64_t cpu_ns);
