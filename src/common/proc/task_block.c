#include "common/proc/task_block.h"

#include <stdio.h>
#include <stdlib.h>
#include <sys/syscall.h>

/* Names the system calls that can block. Recordings hold names, since numbers differ by
 * processor. */

#define CALL(name) [SYS_##name] = #name

static const char NAMES[][WAIT_CALL_BYTES] = {
    CALL(read),
    CALL(write),
    CALL(readv),
    CALL(writev),
    CALL(pread64),
    CALL(pwrite64),
    CALL(preadv),
    CALL(pwritev),
    CALL(preadv2),
    CALL(pwritev2),
    CALL(readahead),
    CALL(openat),
    CALL(openat2),
    CALL(close),
    CALL(ioctl),
    CALL(fcntl),
    CALL(flock),
    CALL(fsync),
    CALL(fdatasync),
    CALL(sync),
    CALL(syncfs),
    CALL(sync_file_range),
    CALL(msync),
    CALL(fallocate),
    CALL(ftruncate),
    CALL(getdents64),
    CALL(fstat),
    CALL(newfstatat),
    CALL(statx),
    CALL(renameat2),
    CALL(unlinkat),
    CALL(mkdirat),
    CALL(sendfile),
    CALL(splice),
    CALL(vmsplice),
    CALL(tee),
    CALL(copy_file_range),
    CALL(connect),
    CALL(accept),
    CALL(accept4),
    CALL(recvfrom),
    CALL(recvmsg),
    CALL(recvmmsg),
    CALL(sendto),
    CALL(sendmsg),
    CALL(sendmmsg),
    CALL(ppoll),
    CALL(pselect6),
    CALL(epoll_pwait),
    CALL(epoll_pwait2),
    CALL(io_submit),
    CALL(io_getevents),
    CALL(io_pgetevents),
    CALL(io_uring_enter),
    CALL(futex),
    CALL(nanosleep),
    CALL(clock_nanosleep),
    CALL(restart_syscall),
    CALL(wait4),
    CALL(waitid),
    CALL(rt_sigsuspend),
    CALL(rt_sigtimedwait),
    CALL(semop),
    CALL(semtimedop),
    CALL(msgrcv),
    CALL(msgsnd),
    CALL(mq_timedreceive),
    CALL(mq_timedsend),
    CALL(mmap),
    CALL(munmap),
    CALL(mremap),
    CALL(mprotect),
    CALL(madvise),
    CALL(mlock),
    CALL(brk),
    CALL(clone),
    CALL(clone3),
    CALL(execve),
    CALL(getrandom),
    CALL(membarrier),
#ifdef SYS_open /* newer processors have only their successors */
    CALL(open),
    CALL(stat),
    CALL(rename),
    CALL(unlink),
    CALL(mkdir),
    CALL(poll),
    CALL(select),
    CALL(epoll_wait),
    CALL(pause),
    CALL(vfork),
#endif
};

/* A number below 0 stands for none: the thread is in a page fault, or stopped by a signal. */
static void call_name(long number, char name[WAIT_CALL_BYTES])
{
    if (number < 0)
        (void)snprintf(name, WAIT_CALL_BYTES, "page fault or stop");
    else if ((size_t)number < sizeof NAMES / sizeof *NAMES && NAMES[number][0] != '\0')
        (void)snprintf(name, WAIT_CALL_BYTES, "%s", NAMES[number]);
    else
        (void)snprintf(name, WAIT_CALL_BYTES, "call %d", (int)number);
}

/* The line is "running", or the call's number, its arguments, sp and pc. Outside a call the number
 * is -1, and there are no arguments. */
bool task_block_parse(const char *line, struct task_block *block)
{
    *block = (struct task_block){.blocked.number = -1};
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
    call_name(number, block->call);
    return true;
}
