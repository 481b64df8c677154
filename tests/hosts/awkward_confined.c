/* Confines itself, and then goes on with what its confinement allows.
 *
 *   awkward_confined HOW ACTION CALLS WORK [COMMAND...]
 *
 * HOW      prctl, syscall, tsync (beside a busy thread), thread (in a second thread only), vfork
 *          (in a child only), refused (the kernel rejects it), strict or tsc
 * ACTION   kill, trap or errno, for every call but those in
 * CALLS    numbers between commas; NUMBER=VALUE allows only that first argument
 * WORK     bare (write and exit alone), long (the same, after computing for many ticks), busy,
 *          marks, crash, or exec, spawn or system of the COMMAND
 */
#include "work.h"

#include <errno.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <signal.h>
#include <spawn.h>
#include <stdatomic.h>
#include <stddef.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <tacho.h>
#include <unistd.h>

static struct sock_filter code[BPF_MAXINSNS];
static struct sock_fprog program = {0, code};

static void emit(uint16_t operation, uint32_t operand, uint8_t skipped_if_false)
{
    code[program.len++] = (struct sock_filter){operation, 0, skipped_if_false, operand};
}

static void program_build(const char *action, char *calls)
{
    for (char *call; (call = strsep(&calls, ",")) != NULL;) {
        const char *first = strchr(call, '=');
        emit(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr), 0);
        emit(BPF_JMP | BPF_JEQ, strtoul(call, NULL, 10), first != NULL ? 3 : 1);
        if (first != NULL) {
            emit(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, args), 0);
            emit(BPF_JMP | BPF_JEQ, strtoul(first + 1, NULL, 10), 1);
        }
        emit(BPF_RET, SECCOMP_RET_ALLOW, 0);
    }
    emit(BPF_RET,
         strcmp(action, "kill") == 0   ? SECCOMP_RET_KILL_PROCESS
         : strcmp(action, "trap") == 0 ? SECCOMP_RET_TRAP
                                       : SECCOMP_RET_ERRNO | ENOSYS,
         0);
}

/* Reads no clock. A fast core takes 10 ms, which on a busy machine can fall between the ticks. */
static __attribute__((noinline)) void compute(void)
{
    TACHO_ZONE("compute");
    for (volatile int i = 0; i < 30000000; i = i + 1)
        continue;
    TACHO_MARK("computed");
}

static _Atomic bool has_started;

static void *compute_for_ever(void *unused)
{
    for (has_started = true;;)
        compute();
    return unused;
}

static void *compute_once(void *unused)
{
    prctl(PR_SET_NAME, "confined");
    compute();
    return unused;
}

static void *filter_and_compute(void *unused)
{
    REQUIRE(prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &program) == 0);
    compute();
    return unused;
}

static void child_await(pid_t child)
{
    int status;
    REQUIRE(waitpid(child, &status, 0) == child && status == 0);
}

static void confine_child(void)
{
    pid_t child = vfork(); /* NOLINT(*.vfork) */
    if (child == 0)
        _exit(prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &program)); /* NOLINT(*.Vfork) */
    child_await(child);
}

static void confine(const char *how)
{
    REQUIRE(prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) == 0);
    REQUIRE(prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, NULL) == -1 && errno == EFAULT);
    REQUIRE(syscall(SYS_seccomp, SECCOMP_SET_MODE_FILTER, 0, 8192) == -1 && errno == EFAULT);
    if (strcmp(how, "prctl") == 0) {
        REQUIRE(prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &program) == 0);
    } else if (strcmp(how, "syscall") == 0) {
        REQUIRE(syscall(SYS_seccomp, SECCOMP_SET_MODE_FILTER, 0, &program) == 0);
    } else if (strcmp(how, "tsync") == 0) {
        thread_start(compute_for_ever, NULL);
        while (!has_started)
            usleep(1000);
        REQUIRE(
            !syscall(SYS_seccomp, SECCOMP_SET_MODE_FILTER, SECCOMP_FILTER_FLAG_TSYNC, &program));
    } else if (strcmp(how, "thread") == 0) {
        pthread_join(thread_start(filter_and_compute, NULL), NULL);
    } else if (strcmp(how, "vfork") == 0) {
        confine_child();
    } else if (strcmp(how, "refused") == 0) {
        REQUIRE(syscall(SYS_seccomp, SECCOMP_SET_MODE_FILTER, 1 << 30, &program) == -1 &&
                errno == EINVAL);
    } else if (strcmp(how, "strict") == 0) {
        REQUIRE(prctl(PR_SET_SECCOMP, SECCOMP_MODE_STRICT) == 0);
    } else {
        REQUIRE(prctl(PR_SET_TSC, PR_TSC_SIGSEGV) == 0);
    }
}

static volatile sig_atomic_t signal_count;

static void on_signal(int number)
{
    (void)number;
    signal_count++;
}

static void be_busy(void)
{
    pthread_join(thread_start(compute_once, NULL), NULL);
    usleep(30000);
    pid_t child = fork();
    if (child == 0) {
        compute();
        _exit(0);
    }
    child_await(child);
    signal(SIGURG, on_signal);
    signal(SIGBUS, on_signal);
    REQUIRE(raise(SIGBUS) == 0);
    compute();
    REQUIRE(signal_count == 1);
}

int main(int argc, char **argv)
{
    REQUIRE(argc >= 5);
    const char *work = argv[4];
    program_build(argv[2], argv[3]);
    {
        TACHO_ZONE("around");
        TACHO_MARK("before");
        confine(argv[1]);
    }
    pid_t child;
    if (strcmp(work, "exec") == 0)
        return execvp(argv[5], argv + 5);
    for (int left = strcmp(work, "long") == 0 ? 20 : 1; left > 0; left--)
        compute();
    if (strcmp(work, "busy") == 0)
        be_busy();
    if (strcmp(work, "marks") == 0)
        for (int i = 0; i < 50000; i++)
            TACHO_MARK("many");
    if (strcmp(work, "crash") == 0)
        *(volatile int *)(long)argc = 0;
    if (strcmp(work, "system") == 0)
        REQUIRE(system(argv[5]) == 0); /* NOLINT(cert-env33-c) */
    if (strcmp(work, "spawn") == 0) {
        REQUIRE(posix_spawnp(&child, argv[5], NULL, NULL, argv + 5, environ) == 0);
        child_await(child);
    }
    REQUIRE(write(STDOUT_FILENO, "done\n", 5) == 5);
    if (strcmp(argv[1], "strict") == 0)
        syscall(SYS_exit, 0);
    return 0;
}
