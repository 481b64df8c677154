/* Programs whose regions are hard to make or to keep. Each argument is a step. */
#include <fcntl.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <sched.h>
#include <signal.h>
#include <spawn.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

enum {
    NOBODY = 65534,
    BROKEN = 99
};

static void must(bool has_worked)
{
    if (!has_worked) {
        perror("step");
        _exit(BROKEN);
    }
}

__attribute__((noinline)) static void burn(void)
{
    for (clock_t end = clock() + CLOCKS_PER_SEC / 10; clock() < end;)
        for (volatile int i = 0; i < 100000; i++)
            continue;
}

/* Prints the PID and the lowest free descriptor, and waits for a line. */
static void report(void)
{
    int lowest = dup(STDIN_FILENO);
    close(lowest);
    dprintf(STDOUT_FILENO, "%d %d\n", getpid(), lowest);
    char byte;
    must(read(STDIN_FILENO, &byte, 1) >= 0);
}

/* The child takes the remaining steps, and the parent ends as it does. */
static void continue_in_child(void)
{
    pid_t child = fork();
    if (child == 0)
        return;
    int status;
    must(waitpid(child, &status, 0) == child);
    exit(WIFEXITED(status) ? WEXITSTATUS(status) : 128 + WTERMSIG(status));
}

/* No fork handler runs, so the child keeps its parent's region mapped. */
static void leave_clone(void)
{
    if (syscall(SYS_clone, SIGCHLD, 0, 0, 0, 0) == 0)
        for (;;)
            syscall(SYS_ppoll, NULL, 0, NULL, NULL, 0);
}

static void forbid_memfd(void)
{
    struct sock_filter rules[] = {
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, 0),
        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_memfd_create, 0, 1),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_KILL_PROCESS),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
    };
    struct sock_fprog filter = {sizeof rules / sizeof *rules, rules};
    must(prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) == 0 &&
         prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &filter) == 0);
}

static void spawn(char *path, char **environment, bool uses_vfork)
{
    char *arguments[] = {path, NULL};
    pid_t child = -1;
    if (!uses_vfork) {
        must(posix_spawn(&child, path, NULL, NULL, arguments, environment) == 0);
    } else if ((child = vfork()) == 0) { /* NOLINT(clang-analyzer-security.insecureAPI.vfork) */
        execve(path, arguments, environment);
        _exit(1);
    }
    must(waitpid(child, NULL, 0) == child);
}

static void exit_cleanly(int signal)
{
    (void)signal;
    _exit(0);
}

static void fault_into_clean_exit(void)
{
    must(signal(SIGSEGV, exit_cleanly) != SIG_ERR);
    *(volatile char *)mmap(NULL, 1, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0) = 0;
}

int main(int argc, char **argv)
{
    char *empty[] = {NULL};
    for (int i = 1; i < argc; i++) {
        const char *step = argv[i];
        if (strcmp(step, "burn") == 0)
            burn();
        else if (strcmp(step, "report") == 0)
            report();
        else if (strcmp(step, "fork") == 0)
            continue_in_child();
        else if (strcmp(step, "clone") == 0)
            leave_clone();
        else if (strcmp(step, "setuid") == 0)
            must(setgid(NOBODY) == 0 && setuid(NOBODY) == 0);
        else if (strcmp(step, "chroot") == 0)
            must(chroot("jail") == 0 && chdir("/") == 0);
        else if (strcmp(step, "offline") == 0)
            must(unshare(CLONE_NEWNET) == 0);
        else if (strcmp(step, "seccomp") == 0)
            forbid_memfd();
        else if (strcmp(step, "exec") == 0)
            must(execv(argv[0], memcpy(&argv[i], argv, sizeof *argv)) == 0);
        else if (strcmp(step, "spawn") == 0 || strcmp(step, "vfork") == 0)
            spawn(argv[++i], environ, step[0] == 'v');
        else if (strcmp(step, "spawn-bare") == 0 || strcmp(step, "vfork-bare") == 0)
            spawn(argv[++i], empty, step[0] == 'v');
        else if (strcmp(step, "fault") == 0)
            fault_into_clean_exit();
        else if (strcmp(step, "abort") == 0)
            abort();
        else
            exit(strcmp(step, "fail") == 0 ? 1 : BROKEN);
    }
    return 0;
}
