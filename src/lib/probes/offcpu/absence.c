#include "lib/probes/offcpu/absence.h"

#include "lib/core/recorder.h"
#include "lib/core/sandbox.h"

#include <sys/resource.h>

enum {
    LATE_NS = 2000000
};

/* Returns how often the thread has slept since the last call. */
static long counts_advance(struct absence_finder *finder, bool *has_faulted)
{
    struct rusage used = {0};
    sandbox_syscall(SYS_getrusage, (long[6]){RUSAGE_THREAD, (long)&used});
    long sleeps = used.ru_nvcsw - finder->sleeps;
    *has_faulted = used.ru_minflt + used.ru_majflt != finder->faults;
    finder->sleeps = used.ru_nvcsw;
    finder->faults = used.ru_minflt + used.ru_majflt;
    return sleeps;
}

void absence_before_sleep(struct absence_finder *finder)
{
    bool has_faulted;
    long sleeps = counts_advance(finder, &has_faulted);
    uint64_t now_ticks = recorder_now();
    if (finder->woken_ticks != 0 && sleeps > 1 &&
        now_ticks > finder->woken_ticks + recorder_ticks_in(LATE_NS))
        finder->latest = (struct absence){finder->slept_ticks, now_ticks, false};
    finder->slept_ticks = now_ticks;
}

void absence_after_sleep(struct absence_finder *finder, uint64_t timeout_ns)
{
    uint64_t now_ticks = finder->woken_ticks = recorder_now();
    if (now_ticks < finder->slept_ticks + recorder_ticks_in(timeout_ns + LATE_NS))
        return;
    bool has_faulted;
    if (counts_advance(finder, &has_faulted) > 1)
        finder->latest = (struct absence){finder->slept_ticks, now_ticks, !has_faulted};
    finder->sleeps--; /* as if it had yet to be counted, like any other sleep */
}
