/* Runs a command with perf events, ptrace or both refused by a seccomp filter, as in a container.
 *
 *     plain_deny perf|ptrace|both -- COMMAND...
 */
#include "deny.h"

#include <errno.h>
#include <stdbool.h>
#include <stdio.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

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
