#include "tool/util/filter_probe.h"

#include <errno.h>
#include <stdatomic.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

enum {
    CALL_COUNT = 512
};

enum outcome {
    OUTCOME_UNTRIED,
    OUTCOME_SURVIVED,
    OUTCOME_KILLED,
};

/* The child has no exit signal, so no other wait() takes it, and it leaves no core dump. */
static bool child_survives(long number)
{
    pid_t pid = (pid_t)syscall(SYS_clone, 0, 0, 0, 0, 0);
    if (pid == 0) {
        prctl(PR_SET_DUMPABLE, 0);
        syscall(number, -1L, -1L, -1L, -1L, -1L, -1L);
        syscall(SYS_exit_group, 0);
    }
    int status;
    return pid > 0 && TEMP_FAILURE_RETRY(waitpid(pid, &status, __WALL)) == pid && status == 0;
}

bool system_call_is_survivable(long number)
{
    static _Atomic enum outcome outcomes[CALL_COUNT];
    if (outcomes[number] == OUTCOME_UNTRIED)
        outcomes[number] = prctl(PR_GET_SECCOMP) == 0 || child_survives(number) ? OUTCOME_SURVIVED
                                                                                : OUTCOME_KILLED;
    if (outcomes[number] == OUTCOME_KILLED)
        errno = EPERM;
    return outcomes[number] == OUTCOME_SURVIVED;
}
