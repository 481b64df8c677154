#include "lib/probes/offcpu/task.h"

#include "lib/core/catalogue.h"
#include "lib/core/procfs.h"
#include "lib/probes/offcpu/calls.h"

#include <dlfcn.h>
#include <errno.h>
#include <gnu/libc-version.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum {
    SYSCALL_FUNCTION_BYTES = 64
};

static bool is_libc_own_call(uintptr_t pc)
{
    struct dl_find_object libc;
    return pc - (uintptr_t)syscall >= SYSCALL_FUNCTION_BYTES &&
           _dl_find_object((void *)gnu_get_libc_version(), &libc) == 0 &&
           pc >= (uintptr_t)libc.dlfo_map_start && pc < (uintptr_t)libc.dlfo_map_end;
}

/* A process that is not dumpable may not read even its own threads' registers. */
static bool task_read_state(int directory, pid_t tid)
{
    catalogue_notice("Waits have no stack and no system call, because the process is not dumpable. "
                     "It can call prctl(PR_SET_DUMPABLE, 1) after it changes its user.");
    char line[128];
    procfs_read_task(directory, tid, "stat", line, sizeof line);
    const char *name_end = strrchr(line, ')');
    return name_end != NULL && strncmp(name_end, ") R", 3) != 0;
}

/* The line is "running", or the call's number, its arguments, sp and pc. Outside a call the number
 * is -1, and there are no arguments. */
bool task_read_block(int directory, pid_t tid, struct task_block *block)
{
    char line[256];
    *block = (struct task_block){.blocked.number = -1};
    errno = 0;
    if (!procfs_read_task(directory, tid, "syscall", line, sizeof line))
        return (errno == EACCES || errno == EPERM) && task_read_state(directory, tid);

    char *at;
    long number = strtol(line, &at, 10);
    if (at == line)
        return false;
    struct blocked_call *call = &block->blocked;
    for (size_t i = 0; *at == ' '; i++) {
        block->sp = block->pc;
        block->pc = strtoull(at + 1, &at, 16);
        if (i < sizeof call->arguments / sizeof *call->arguments)
            call->arguments[i] = block->pc;
    }
    if (block->sp == 0) /* it is on its way out */
        return false;
    block->pc -= number >= 0;
    call->number = number;
    call->is_raw = !is_libc_own_call(block->pc);
    call_name(number, block->call);
    return true;
}

void task_read_schedule(int directory, pid_t tid, struct task_schedule *schedule)
{
    char line[96];
    char *at =
        procfs_read_task(directory, tid, "schedstat", line, sizeof line) ? strchr(line, ' ') : NULL;
    if (at == NULL)
        return;
    schedule->queued_ns = strtoull(at, &at, 10);
    schedule->turns = strtoull(at, NULL, 10);
}
