/* What kept a thread off the CPU, other than a call of its own. */
#pragma once

/* These stand for the system call of a wait that has none. */
#define WAIT_CALL_FAULT "page fault"
#define WAIT_CALL_STOPPED "stopped"
#define WAIT_CALL_GIL "GIL" /* an interpreter's global lock; its markers have this call too */
#define WAIT_CALL_UNSEEN "unseen call" /* the poller was held up, so only the time is known */

/* The rest are markers whose sites have SITE_IS_SCHEDULING, and their values in order. */

/* An interval for which its thread was runnable, while another had the CPU. */
#define PREEMPTION_NAME "cpu.preempted"

enum preemption_field {
    PREEMPTION_PID, /* both are 0 if no recorded thread ran there */
    PREEMPTION_TID,
    PREEMPTION_CPU,
    PREEMPTION_FIELDS
};

/* An instant at which a counter was found to have risen. It holds for the whole process. */
#define THROTTLED_NAME "cpu.throttled" /* the time for which its cgroup was throttled */
#define STEAL_NAME "cpu.steal"         /* the most steal time that any one CPU surely had */

enum rise_field {
    RISE_NS,
    RISE_PERIOD_NS, /* since the reading before */
    RISE_FIELDS
};
