/* Runs a command with perf events, ptrace or both refused by a seccomp filter, as in a container.
 *
 *     plain_deny perf|ptrace|both -- COMMAND...
 */
#include <errno.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdio.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <unistd.h>

static bool call_deny(unsigned number, unsigned error)
{
    struct sock_filter filter[] = {
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)),
        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, number, 0, 1),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ERRNO | error),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
    };
    struct sock_fprog program = {sizeof filter / sizeof filter[0], filter};
    return prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) == 0 &&
           prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &program) == 0;
}

int main(int argc, char **argv)
{
    const char *what = argc > 3 && strcmp(argv[2], "--") == 0 ? argv[1] : "";
    bool denies_perf = strcmp(what, "perf") == 0 || strcmp(what, "both") == 0;
    bool denies_ptrace = strcmp(what, "ptrace") == 0 || strcmp(what, "both") == 0;
    if (!denies_perf && !denies_ptrace) {
        fputs("usage: plain_deny perf|ptrace|both -- COMMAND...\n", stderr);
        return 2;
    }
    if ((denies_perf && !call_deny(SYS_perf_event_open, EACCES)) ||
        (denies_ptrace && !call_deny(SYS_ptrace, EPERM))) {
        perror("seccomp");
        return 1;
    }
    execvp(argv[3], argv + 3);
    perror(argv[3]);
    return 127;
}
