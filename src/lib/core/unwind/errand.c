/* Runs in signal handlers, where pthread_create() cannot. The thread is made with the flags that
 * glibc uses, which are those that debuggers, emulators and seccomp filters know. */
#include "lib/core/unwind/errand.h"

#include "lib/core/sandbox.h"
#include "lib/core/valgrind.h"

#include <errno.h>
#include <linux/close_range.h>
#include <linux/futex.h>
#include <sched.h>
#include <signal.h>
#include <stdatomic.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <time.h>

enum {
    STACK_BYTES = 64 << 10,
    THREAD_FLAGS = CLONE_VM | CLONE_FS | CLONE_FILES | CLONE_SIGHAND | CLONE_THREAD |
                   CLONE_SYSVSEM | CLONE_SETTLS | CLONE_PARENT_SETTID | CLONE_CHILD_CLEARTID,
    TURN_PAUSE_NS = 1000000,
    END_PAUSE_NS = 20000,
    MAX_PAUSES = 5000,
};

/* ThreadSanitizer intercepts clone(), and takes it for a fork. */
extern __typeof__(clone) libc_clone __asm__("__clone");

struct errand {
    void (*function)(void *);
    void *argument;
    _Atomic pid_t tid; /* the kernel clears it once the stack is free */
    _Atomic bool is_done;
};

/* The process whose errand is running, which after a fork is not this one. */
static _Atomic long runner;

/* Valgrind keeps descriptors of its own in the table, and every thread needs them. */
bool errand_is_allowed(void)
{
    return !valgrind_is_running() && sandbox_meets(NEED_THREAD) &&
           sandbox_allows(SYS_close_range) && !sandbox_has_unseen_filter();
}

bool errand_is_running(void)
{
    long pid = runner;
    return pid != 0 && pid == sandbox_syscall(SYS_getpid, (long[6]){0});
}

static void pause_for(long duration_ns)
{
    sandbox_syscall(SYS_clock_nanosleep,
                    (long[6]){CLOCK_MONOTONIC, 0, (long)&(struct timespec){0, duration_ns}});
}

/* Goes ahead in the end, since a forked child can have its parent's PID in another namespace. */
static void turn_await(long pid)
{
    for (int i = 0; i < MAX_PAUSES && atomic_exchange(&runner, pid) == pid; i++)
        pause_for(TURN_PAUSE_NS);
}

static int thread_main(void *pointer)
{
    struct errand *errand = pointer;
    /* By this name the outside recorder leaves the thread out. */
    sandbox_syscall(SYS_prctl, (long[6]){PR_SET_NAME, (long)"tacho"});
    if (sandbox_syscall(SYS_close_range, (long[6]){0, ~0U, CLOSE_RANGE_UNSHARE}) == 0) {
        errand->function(errand->argument);
        errand->is_done = true;
    }
    return 0;
}

/* The kernel lists a thread a little longer than it runs, and until then unshare() would fail. */
static void thread_join(struct errand *errand, long pid, pid_t tid)
{
    while (errand->tid != 0)
        sandbox_syscall(SYS_futex, (long[6]){(long)&errand->tid, FUTEX_WAIT, tid});
    for (int i = 0; i < MAX_PAUSES && sandbox_syscall(SYS_tgkill, (long[6]){pid, tid}) == 0; i++)
        pause_for(END_PAUSE_NS);
}

/* A filter that is installed meanwhile waits for the whole thread, which must be able to exit. */
static void thread_run(struct errand *errand, long pid, char *top)
{
    pid_t *word = (pid_t *)&errand->tid;
    if (!sandbox_enter(SYS_clone, (long[6]){THREAD_FLAGS, (long)top, (long)word}))
        return;
    int saved_errno = errno;
    pid_t tid =
        libc_clone(thread_main, top, THREAD_FLAGS, errand, word, __builtin_thread_pointer(), word);
    if (tid > 0)
        thread_join(errand, pid, tid);
    errno = saved_errno;
    sandbox_leave();
}

static void errand_perform(struct errand *errand)
{
    static const long mapping[6] = {0, STACK_BYTES, PROT_READ | PROT_WRITE,
                                    MAP_PRIVATE | MAP_ANONYMOUS | MAP_STACK, -1};
    long pid = sandbox_syscall(SYS_getpid, (long[6]){0});
    turn_await(pid);
    long stack = sandbox_syscall(SYS_mmap, mapping);
    if (stack >= 0) {
        thread_run(errand, pid, (char *)stack + STACK_BYTES);
        sandbox_syscall(SYS_munmap, (long[6]){stack, STACK_BYTES});
    }
    runner = 0;
}

bool errand_run(void (*function)(void *), void *argument)
{
    /* The thread inherits the mask. For SIGSYS, see lib/core/lock.c. */
    static const uint64_t blocked = ~(UINT64_C(1) << (SIGSYS - 1));
    struct errand errand = {.function = function, .argument = argument};
    uint64_t mask = 0;
    if (sandbox_syscall(SYS_rt_sigprocmask,
                        (long[6]){SIG_BLOCK, (long)&blocked, (long)&mask, sizeof mask}) != 0)
        return false;
    errand_perform(&errand);
    sandbox_syscall(SYS_rt_sigprocmask, (long[6]){SIG_SETMASK, (long)&mask, 0, sizeof mask});
    return errand.is_done;
}
