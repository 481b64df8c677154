#include "lib/probes/usage/counts.h"

#include "lib/core/procfs.h"

#include <stdlib.h>
#include <string.h>
#include <sys/param.h>
#include <sys/resource.h>
#include <unistd.h>

/* Fields of /proc/PID/task/TID/stat, counted from the end of the name. */
enum {
    STAT_MINOR_FAULTS = 8,
    STAT_MAJOR_FAULTS = 10
};

static uint64_t number_at(const char *text, int field)
{
    for (; text != NULL && field > 0; field--)
        text = strchr(text + 1, ' ');
    return text != NULL ? strtoull(text, NULL, 10) : 0;
}

static uint64_t number_after(const char *text, const char *label)
{
    const char *at = strstr(text, label);
    return at != NULL ? strtoull(at + strlen(label), NULL, 10) : 0;
}

static struct counts counts_of(int who)
{
    struct rusage used = {0};
    getrusage(who, &used);
    return (struct counts){{
        [USAGE_USER_NS] = used.ru_utime.tv_sec * 1000000000 + used.ru_utime.tv_usec * 1000,
        [USAGE_SYSTEM_NS] = used.ru_stime.tv_sec * 1000000000 + used.ru_stime.tv_usec * 1000,
        [USAGE_MINOR_FAULTS] = used.ru_minflt,
        [USAGE_MAJOR_FAULTS] = used.ru_majflt,
        [USAGE_VOLUNTARY_SWITCHES] = used.ru_nvcsw,
        [USAGE_FORCED_SWITCHES] = used.ru_nivcsw,
    }};
}

/* Tacho's thread is charged too few ticks for its own split to mean much, so what one side of the
 * process cannot give up comes off the other. */
static void own_discount(struct counts *counts, const struct counts *own)
{
    uint64_t *of = counts->of;
    uint64_t cpu_ns = of[USAGE_USER_NS] + of[USAGE_SYSTEM_NS];
    cpu_ns -= MIN(cpu_ns, own->of[USAGE_USER_NS] + own->of[USAGE_SYSTEM_NS]);
    for (int field = USAGE_SYSTEM_NS; field < USAGE_THREAD_FIELDS; field++)
        of[field] -= MIN(of[field], own->of[field]);
    of[USAGE_SYSTEM_NS] = MIN(of[USAGE_SYSTEM_NS], cpu_ns);
    of[USAGE_USER_NS] = cpu_ns - of[USAGE_SYSTEM_NS];
}

struct counts counts_of_process(int directory)
{
    struct counts own = counts_of(RUSAGE_THREAD);
    struct counts counts = counts_of(RUSAGE_SELF);
    own_discount(&counts, &own);
    counts.of[USAGE_PERIOD_NS] = clock_ns(CLOCK_MONOTONIC);

    /* The process's own file is empty once its main thread has left. */
    char pages[128];
    procfs_read_task(directory, gettid(), "statm", pages, sizeof pages);
    uint64_t resident = *pages ? number_at(pages, 1) : 0;
    uint64_t shared = *pages ? number_at(pages, 2) : 0;
    counts.of[USAGE_RESIDENT_BYTES] = resident * (uint64_t)getpagesize();
    counts.of[USAGE_ANONYMOUS_BYTES] = (resident - MIN(resident, shared)) * (uint64_t)getpagesize();
    return counts;
}

bool counts_of_thread(int directory, const struct live_thread *thread, struct counts *counts)
{
    char text[8192];
    uint64_t *of = counts->of;
    if (!procfs_read_task(directory, thread->tid, "stat", text, sizeof text))
        return false;
    of[USAGE_MINOR_FAULTS] = number_at(strrchr(text, ')'), STAT_MINOR_FAULTS);
    of[USAGE_MAJOR_FAULTS] = number_at(strrchr(text, ')'), STAT_MAJOR_FAULTS);
    if (!procfs_read_task(directory, thread->tid, "status", text, sizeof text))
        return false;
    of[USAGE_VOLUNTARY_SWITCHES] = number_after(text, "\nvoluntary_ctxt_switches:");
    of[USAGE_FORCED_SWITCHES] = number_after(text, "\nnonvoluntary_ctxt_switches:");

    of[USAGE_USER_NS] = clock_ns(thread_cpu_clock(thread, CPU_CLOCK_USER_TICKS));
    uint64_t ticked_ns = clock_ns(thread_cpu_clock(thread, CPU_CLOCK_TICKS));
    of[USAGE_SYSTEM_NS] = ticked_ns - MIN(ticked_ns, of[USAGE_USER_NS]);
    of[USAGE_PERIOD_NS] = clock_ns(CLOCK_MONOTONIC);
    return true;
}
