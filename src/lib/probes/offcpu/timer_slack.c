#include "lib/probes/offcpu/timer_slack.h"

#include <sched.h>
#include <stdint.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <unistd.h>

enum {
    SHORTEST_SLICE_NS = 100000
};

/* The kernel's struct sched_attr, whose header clashes with libc's. */
struct scheduling {
    uint32_t size_bytes;
    uint32_t policy;
    uint64_t flags;
    int32_t nice;
    uint32_t priority;
    uint64_t runtime_ns;
    uint64_t deadline_ns;
    uint64_t period_ns;
};

void timer_slack_minimize(void)
{
    /* With slack, the timer would fire together with the program's. */
    prctl(PR_SET_TIMERSLACK, 1);

    /* Since Linux 6.12 a thread that asks for short slices preempts others when it wakes. Filters
     * for services commonly kill a process for this call. */
    struct scheduling scheduling = {0};
    if (prctl(PR_GET_SECCOMP) != 0 ||
        syscall(SYS_sched_getattr, 0, &scheduling, sizeof scheduling, 0) != 0 ||
        scheduling.policy != SCHED_OTHER)
        return;
    scheduling.runtime_ns = SHORTEST_SLICE_NS;
    syscall(SYS_sched_setattr, 0, &scheduling, 0);
}
