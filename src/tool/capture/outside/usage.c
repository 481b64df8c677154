/* Usage readings: how far the kernel's counts rose, for a process and each thread that has run. */
#include "tool/capture/outside/state.h"

#include <sys/resource.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

/* The total is exact, but system time is counted in ticks. */
static struct usage_counts counts_of(const struct proc_stat *stat, uint64_t cpu_ns)
{
    return (struct usage_counts){{
        [USAGE_PERIOD_NS] = monotonic_ns(),
        [USAGE_USER_NS] = excess(cpu_ns, stat->system_ns),
        [USAGE_SYSTEM_NS] = MIN(cpu_ns, stat->system_ns),
        [USAGE_MINOR_FAULTS] = stat->minor_faults,
        [USAGE_MAJOR_FAULTS] = stat->major_faults,
    }};
}

static bool thread_counts(const struct outside_thread *thread, struct usage_counts *counts)
{
    struct proc_stat stat;
    char status[PROC_STATUS_BYTES];
    if (!proc_read_stat(thread->process->pid, thread->tid, &stat) ||
        proc_read(thread->process->pid, thread->tid, "status", status, sizeof status) <= 0)
        return false;
    *counts = counts_of(&stat, thread->schedule.cpu_ns);
    counts->of[USAGE_VOLUNTARY_SWITCHES] = proc_number_after(status, "\nvoluntary_ctxt_switches:");
    counts->of[USAGE_FORCED_SWITCHES] = proc_number_after(status, "\nnonvoluntary_ctxt_switches:");
    return true;
}

static bool process_counts(const struct outside_process *process, struct usage_counts *counts)
{
    struct proc_stat stat;
    if (!proc_read_stat(process->pid, 0, &stat) || stat.start_ticks != process->start_ticks)
        return false;
    *counts = counts_of(&stat, proc_cpu_ns(process->pid));
    /* The process's own file is empty once its main thread has left. */
    const struct outside_thread *thread =
        process->threads.head ? process->threads.head->data : NULL;
    char pages[128];
    proc_read(process->pid, thread ? thread->tid : 0, "statm", pages, sizeof pages);
    char *at = pages + strcspn(pages, " ");
    uint64_t resident = strtoull(at, &at, 10);
    uint64_t shared = strtoull(at, NULL, 10);
    counts->of[USAGE_RESIDENT_BYTES] = resident * (uint64_t)getpagesize();
    counts->of[USAGE_ANONYMOUS_BYTES] = excess(resident, shared) * (uint64_t)getpagesize();
    return true;
}

/* Turns `now` into how far the counts have risen, and raises `last` to them. */
static void counts_advance(struct usage_counts *last, struct usage_counts *now)
{
    uint64_t cpu_ns = excess(now->of[USAGE_USER_NS] + now->of[USAGE_SYSTEM_NS],
                             last->of[USAGE_USER_NS] + last->of[USAGE_SYSTEM_NS]);
    for (int field = USAGE_PERIOD_NS; field < USAGE_THREAD_FIELDS; field++)
        now->of[field] = excess(now->of[field], last->of[field]);
    now->of[USAGE_SYSTEM_NS] = MIN(now->of[USAGE_SYSTEM_NS], cpu_ns);
    now->of[USAGE_USER_NS] = cpu_ns - now->of[USAGE_SYSTEM_NS];
    for (int field = USAGE_PERIOD_NS; field < USAGE_THREAD_FIELDS; field++)
        last->of[field] += now->of[field];
}

void usage_begin_thread(struct outside_thread *thread)
{
    thread->usage_cpu_ns = thread->schedule.cpu_ns;
    if (thread->process->outside->settings.usage_ns != 0)
        thread_counts(thread, &thread->usage);
}

void usage_begin_process(struct outside_process *process)
{
    process_counts(process, &process->usage);
}

void usage_read(struct outside_process *process, bool is_last)
{
    const struct settings *settings = &process->outside->settings;
    uint64_t period_ns = process->has_region ? process->region.usage_ns : settings->usage_ns;
    uint64_t now_ns = monotonic_ns();
    uint64_t since_ns = process->usage.of[USAGE_PERIOD_NS];
    struct usage_counts used;
    /* One with a region gets whole periods only, as from its own thread. */
    bool is_due = (is_last && !process->has_region) || now_ns >= since_ns + period_ns;
    if (period_ns == 0 || !is_due || !process->threads.head || process->awaits_exec ||
        (process->has_region && process->region.has_service) || !process_counts(process, &used))
        return;
    bool is_paused = process->has_region ? process->region.is_paused : settings->paused;
    counts_advance(&process->usage, &used);
    for (GList *link = process->threads.head; link; link = link->next) {
        struct outside_thread *thread = link->data;
        struct usage_counts own;
        if (thread->schedule.cpu_ns == thread->usage_cpu_ns || !thread_counts(thread, &own)) {
            thread->usage.of[USAGE_PERIOD_NS] = now_ns;
            continue;
        }
        thread->usage_cpu_ns = thread->schedule.cpu_ns;
        counts_advance(&thread->usage, &own);
        used.of[USAGE_VOLUNTARY_SWITCHES] += own.of[USAGE_VOLUNTARY_SWITCHES];
        used.of[USAGE_FORCED_SWITCHES] += own.of[USAGE_FORCED_SWITCHES];
        if (!is_paused)
            built_thread_add_usage(thread->built, now_ns, own.of);
    }
    const struct outside_thread *first = process->threads.head->data;
    if (!is_paused)
        built_thread_add_process_usage(first->built, now_ns, used.of);
}

void usage_read_peak(struct outside_process *process)
{
    const struct outside_thread *thread = g_queue_peek_head(&process->threads);
    char status[PROC_STATUS_BYTES];
    if (thread && proc_read(process->pid, thread->tid, "status", status, sizeof status) > 0)
        built_process_raise_peak(process->built, proc_number_after(status, "\nVmHWM:") * 1024);
}

/* A zombie has no memory in /proc. Its parent is told the largest peak among it and the children
 * that it waited for, of which there are none if the faults are all its own. */
void usage_read_last_peak(struct outside_process *process)
{
    siginfo_t info;
    struct rusage used = {0};
    struct proc_stat stat;
    if (!process->has_region &&
        syscall(SYS_waitid, P_PID, process->pid, &info, WEXITED | WNOHANG | WNOWAIT, &used) == 0 &&
        proc_read_stat(process->pid, 0, &stat) && stat.minor_faults == (uint64_t)used.ru_minflt)
        built_process_raise_peak(process->built, (uint64_t)used.ru_maxrss * 1024);
}
