#include "tool/capture/process_tree.h"

#include "common/region/liveness.h"
#include "tool/capture/outside/proc_files.h"

#include <unistd.h>

enum {
    STAT_TICK_NS = 10000000
};

struct process_tree {
    GHashTable *processes; /* struct tree_process, by PID */
    bool ignores_descendants;
};

static bool stat_read(pid_t pid, struct tree_process *process)
{
    struct proc_stat stat;
    if (!proc_read_stat(pid, 0, &stat))
        return false;
    *process = (struct tree_process){
        .pid = pid, .parent_pid = stat.parent_pid, .born_ns = stat.start_ticks * STAT_TICK_NS};
    /* A main thread that has left the others behind is a zombie too. */
    return !strchr("ZX", stat.state) || stat.thread_count > 1;
}

bool process_runs(pid_t pid)
{
    struct tree_process process;
    return stat_read(pid, &process);
}

pid_t task_process(pid_t tid)
{
    char status[PROC_STATUS_BYTES];
    return proc_read(tid, 0, "status", status, sizeof status) > 0
               ? proc_process_after(status, "\nTgid:")
               : tid;
}

pid_t identity_visible_pid(const struct process_identity *identity)
{
    if (identity_is_local(identity))
        return (pid_t)identity->pid;
    g_autoptr(GArray) pids = proc_list(0);
    for (guint i = 0; i < pids->len; i++) {
        pid_t pid = g_array_index(pids, pid_t, i);
        if (proc_pid_namespace(pid) == identity->pid_namespace &&
            proc_own_tid(pid, pid) == (pid_t)identity->pid)
            return pid;
    }
    return 0;
}

struct process_tree *process_tree_new(bool ignores_descendants)
{
    struct process_tree *tree = g_new(struct process_tree, 1);
    tree->processes = g_hash_table_new_full(NULL, NULL, NULL, g_free);
    tree->ignores_descendants = ignores_descendants;
    return tree;
}

void process_tree_free(struct process_tree *tree)
{
    g_hash_table_unref(tree->processes);
    g_free(tree);
}

const struct tree_process *process_tree_find(const struct process_tree *tree, pid_t pid)
{
    return g_hash_table_lookup(tree->processes, GINT_TO_POINTER(pid));
}

static const struct tree_process *insert(struct process_tree *tree, struct tree_process process)
{
    process.own_pid = proc_own_tid(process.pid, process.pid);
    struct tree_process *kept = g_memdup2(&process, sizeof process);
    g_hash_table_insert(tree->processes, GINT_TO_POINTER(process.pid), kept);
    return kept;
}

bool process_tree_add(struct process_tree *tree, pid_t pid)
{
    struct tree_process process;
    return stat_read(pid, &process) && insert(tree, process);
}

/* `strangers` remembers who is no descendant, so that a scan reads each process once. */
static const struct tree_process *adopt(struct process_tree *tree, pid_t pid, GHashTable *strangers)
{
    const struct tree_process *known = process_tree_find(tree, pid);
    if (known || tree->ignores_descendants || pid == getpid() ||
        !g_hash_table_add(strangers, GINT_TO_POINTER(pid)))
        return known;
    struct tree_process process;
    return stat_read(pid, &process) && adopt(tree, process.parent_pid, strangers)
               ? insert(tree, process)
               : NULL;
}

const struct tree_process *process_tree_adopt(struct process_tree *tree, pid_t pid)
{
    g_autoptr(GHashTable) strangers = g_hash_table_new(NULL, NULL);
    return adopt(tree, pid, strangers);
}

void process_tree_prune(struct process_tree *tree)
{
    GHashTableIter each;
    g_hash_table_iter_init(&each, tree->processes);
    for (void *value; g_hash_table_iter_next(&each, NULL, &value);) {
        struct tree_process *process = value;
        struct tree_process now;
        if (stat_read(process->pid, &now) && now.born_ns == process->born_ns)
            process->parent_pid = now.parent_pid;
        else
            g_hash_table_iter_remove(&each);
    }
}

void process_tree_scan(struct process_tree *tree)
{
    process_tree_prune(tree);
    g_autoptr(GHashTable) strangers = g_hash_table_new(NULL, NULL);
    g_autoptr(GArray) pids = proc_list(0);
    for (guint i = 0; i < pids->len; i++)
        adopt(tree, g_array_index(pids, pid_t, i), strangers);
}

GPtrArray *process_tree_list(const struct process_tree *tree)
{
    GPtrArray *list = g_ptr_array_new();
    GHashTableIter each;
    g_hash_table_iter_init(&each, tree->processes);
    for (void *process; g_hash_table_iter_next(&each, NULL, &process);)
        g_ptr_array_add(list, process);
    return list;
}
