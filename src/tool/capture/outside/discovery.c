/* Finds the threads and descendants that no source reports.
 *
 * The kernel gives out ids in order, so between full scans only the newest ids are tried.
 */
#include "tool/capture/outside/state.h"

#include <unistd.h>

enum {
    NEW_IDS_MAX = 256,
    SCAN_PAUSE_NS = 250 * MILLISECOND_NS,
    SCAN_PARTS = 200, /* scans get one part in this many of a CPU */
};

/* The caller's own helpers, and children that it had before, are not the program's. */
static bool is_orphan(const struct outside *outside, pid_t pid, const struct proc_stat *stat)
{
    if (!outside->options.is_launched || stat->parent_pid != getpid() ||
        stat->start_ticks < outside->launch_ticks)
        return false;
    g_autofree char *executable = proc_executable(pid);
    g_autofree char *own = proc_executable(getpid());
    return g_strcmp0(executable, own) != 0;
}

static bool is_descendant(const struct outside *outside, GHashTable *found, pid_t pid,
                          const struct proc_stat *stat)
{
    return !outside->options.ignores_descendants && pid != getpid() &&
           (process_find(outside, stat->parent_pid) || is_orphan(outside, pid, stat) ||
            g_hash_table_contains(found, GINT_TO_POINTER(stat->parent_pid)));
}

static void threads_list(const struct outside *outside, pid_t pid, GArray *relatives)
{
    g_autoptr(GArray) tids = proc_list(pid);
    for (guint i = 0; i < tids->len; i++) {
        struct relative relative = {pid, g_array_index(tids, pid_t, i)};
        if (!thread_find(outside, relative.tid))
            g_array_append_val(relatives, relative);
    }
}

/* A child whose id is below its parent's is found by the scan after that which finds the parent. */
static void scan(const struct outside *outside, GHashTable *found, GArray *relatives)
{
    g_autoptr(GArray) pids = proc_list(0);
    for (guint i = 0; i < pids->len; i++) {
        pid_t pid = g_array_index(pids, pid_t, i);
        struct proc_stat stat;
        if (!process_find(outside, pid) &&
            !(proc_read_stat(pid, 0, &stat) && is_descendant(outside, found, pid, &stat)))
            continue;
        g_hash_table_add(found, GINT_TO_POINTER(pid));
        threads_list(outside, pid, relatives);
    }
}

static void id_try(const struct outside *outside, GHashTable *found, pid_t tid, GArray *relatives)
{
    char status[PROC_STATUS_BYTES];
    if (thread_find(outside, tid) || proc_read(tid, 0, "status", status, sizeof status) <= 0)
        return;
    struct relative relative = {proc_process_after(status, "\nTgid:"), tid};
    struct proc_stat stat;
    if (process_find(outside, relative.pid) ||
        g_hash_table_contains(found, GINT_TO_POINTER(relative.pid)) ||
        (relative.pid == tid && proc_read_stat(tid, 0, &stat) &&
         is_descendant(outside, found, tid, &stat))) {
        g_hash_table_add(found, GINT_TO_POINTER(relative.pid));
        g_array_append_val(relatives, relative);
    }
}

static pid_t last_pid_read(void)
{
    char text[128];
    proc_read(getpid(), 0, "../loadavg", text, sizeof text);
    const char *last = strrchr(text, ' ');
    return last ? (pid_t)strtol(last, NULL, 10) : 0;
}

static bool all_are_followed(const struct outside *outside)
{
    GHashTableIter processes;
    g_hash_table_iter_init(&processes, outside->processes);
    for (void *process; g_hash_table_iter_next(&processes, NULL, &process);) {
        if (!((struct outside_process *)process)->is_followed)
            return false;
    }
    return outside->source && outside->source->sees_tasks;
}

GArray *discovery_search(struct outside *outside)
{
    bool must_scan = outside->is_starting || outside->must_scan;
    if (!must_scan && all_are_followed(outside))
        return NULL;
    outside->must_scan = false;
    pid_t first = outside->last_pid + 1;
    outside->last_pid = last_pid_read();
    outside->has_new_ids |= first != outside->last_pid + 1 || outside->last_pid == 0;
    g_autoptr(GHashTable) found = g_hash_table_new(NULL, NULL);
    GArray *relatives = g_array_new(false, false, sizeof(struct relative));
    uint64_t now_ns = monotonic_ns();
    if (must_scan || (outside->has_new_ids && now_ns >= outside->scan_due_ns)) {
        uint64_t before_ns = clock_ns(CLOCK_THREAD_CPUTIME_ID);
        scan(outside, found, relatives);
        uint64_t cost_ns = clock_ns(CLOCK_THREAD_CPUTIME_ID) - before_ns;
        outside->scan_due_ns = now_ns + MAX(SCAN_PAUSE_NS, SCAN_PARTS * cost_ns);
        /* An id is given out a moment before its task shows. */
        outside->has_new_ids = first != outside->last_pid + 1 || relatives->len > 0;
        return relatives;
    }
    for (pid_t id = MAX(first, outside->last_pid - NEW_IDS_MAX); id <= outside->last_pid; id++)
        id_try(outside, found, id, relatives);
    return relatives;
}

size_t discovery_adopt(struct outside *outside, const GArray *relatives)
{
    size_t count = 0;
    bool is_new = !outside->is_starting;
    for (guint i = 0; i < relatives->len; i++) {
        struct relative relative = g_array_index(relatives, struct relative, i);
        if (thread_find(outside, relative.tid))
            continue;
        struct outside_process *process = process_find(outside, relative.pid);
        if (!process && (process = process_adopt(outside, relative.pid, is_new))) {
            const struct outside_process *parent = process_find(outside, process->parent_pid);
            process->is_followed =
                is_new &&
                (parent ? parent->is_followed : outside->source && outside->source->sees_tasks);
        }
        struct outside_thread *thread =
            process ? thread_adopt(process, relative.tid, is_new) : NULL;
        if (!thread)
            continue;
        count++;
        /* Otherwise it has inherited its events, and the record of its start was lost. */
        if (!is_new || !process->is_followed)
            thread_add_to_source(thread);
        else
            thread->cpu.has_lost = true;
    }
    return count;
}
