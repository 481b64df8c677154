/* Where a thread is blocked, as /proc/TID/syscall tells it. */
#pragma once

#include "common/format/wait.h"

struct task_block {
    uintptr_t pc; /* inside the instruction that blocked; 0 if the kernel withholds it */
    uintptr_t sp;
    char call[WAIT_CALL_BYTES];
    struct blocked_call blocked; /* its number is -1 if there is none, or it is withheld */
};

/* Returns false if the thread is running or runnable. The caller sets `blocked.is_raw`. */
bool task_block_parse(const char *line, struct task_block *block);
