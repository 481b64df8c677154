/* What the kernel says about a thread of this process. `directory` is /proc/self/task. */
#pragma once

#include "common/format/wait.h"

#include <stdbool.h>
#include <sys/types.h>

struct task_block {
    uintptr_t pc; /* inside the instruction that blocked; 0 if the kernel withholds it */
    uintptr_t sp;
    char call[WAIT_CALL_BYTES];
    struct blocked_call blocked; /* its number is -1 if there is none, or it is withheld */
};

/* Returns false if the thread is running or runnable. */
bool task_read_block(int directory, pid_t tid, struct task_block *block);

struct task_schedule {
    uint64_t queued_ns; /* runnable but not running, up to the start of its latest turn */
    uint64_t turns;     /* on a CPU */
};

/* Leaves `schedule` alone if the kernel keeps no such counts. */
void task_read_schedule(int directory, pid_t tid, struct task_schedule *schedule);
