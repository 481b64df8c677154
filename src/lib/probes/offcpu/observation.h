/* One observation of another thread's state and stack, made without signalling or stopping it. */
#pragma once

#include "common/format/wait.h"
#include "common/proc/task_block.h"
#include "lib/core/stacks.h"
#include "lib/core/unwind/unwind.h"

#include <stdbool.h>
#include <sys/types.h>

/* What the kernel says about a thread of this process. `directory` is /proc/self/task. */

/* Returns false if the thread is running or runnable. */
bool task_read_block(int directory, pid_t tid, struct task_block *block);

struct task_schedule {
    uint64_t queued_ns; /* runnable but not running, up to the start of its latest turn */
    uint64_t turns;     /* on a CPU */
};

enum {
    KEPT_THREADS = 4
};

/* Opening a file of /proc costs several times as much as reading it, so those of a few threads are
 * kept open. The descriptors are the service thread's own, and -1 if they could not be opened. */
struct task_files {
    uint64_t thread_id;      /* 0 if unused */
    uint64_t last_thread_id; /* the last to be observed of those that share the entry */
    int syscall;
    int schedstat;
};

/* Start it zeroed. */
struct observation {
    uint64_t ticks;
    uintptr_t sp; /* if it is known to wait there, else 0 */
    uint64_t cpu_ns;
    struct task_schedule schedule; /* left as it was if it cannot be read */
    /* The last time that the thread is known to have run, from its zones and markers; or 0. */
    uint64_t active_ticks;
    struct wait_place place;  /* without native frames, unless its state is SAMPLE_WAIT */
    struct blocked_call call; /* likewise */

    struct task_files files[KEPT_THREADS];
    struct blocked_walker walker;
    struct stack_workspace workspace;
};

void observation_close_files(struct observation *observation);

/* The thread is pinned, and its CPU clock has just read `cpu_ns`. */
void observation_take(struct observation *observation, int directory,
                      const struct live_thread *thread, uint64_t cpu_ns);
