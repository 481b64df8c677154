#include "tool/capture/cpu_meter.h"

#include "common/format/clock.h"
#include "tool/capture/outside/proc_files.h"

struct count {
    uint64_t key;
    uint64_t total_ns;
    struct cpu_use use;
    bool is_ambiguous;
};

struct cpu_meter {
    GHashTable *counts;
    uint64_t read_ns;
    int64_t interval_ns;
};

static GHashTable *counts_new(void)
{
    return g_hash_table_new_full(g_int64_hash, g_int64_equal, NULL, g_free);
}

static uint64_t key_of(uint32_t pid, uint32_t tid)
{
    /* g_int64_hash() may look at the low half alone. */
    return (uint64_t)pid << 32 | (tid ?: ~pid);
}

struct cpu_meter *cpu_meter_new(void)
{
    struct cpu_meter *meter = g_new0(struct cpu_meter, 1);
    meter->counts = counts_new();
    return meter;
}

void cpu_meter_free(struct cpu_meter *meter)
{
    g_hash_table_unref(meter->counts);
    g_free(meter);
}

static void count_put(struct cpu_meter *meter, GHashTable *before,
                      const struct tree_process *process, pid_t own_tid, uint64_t total_ns)
{
    struct count count = {.key = key_of((uint32_t)process->own_pid, (uint32_t)own_tid),
                          .total_ns = total_ns,
                          .use = {total_ns, clock_ns(CLOCK_BOOTTIME) - process->born_ns}};
    const struct count *earlier = g_hash_table_lookup(before, &count.key);
    if (earlier && earlier->total_ns <= total_ns)
        count.use.used_ns -= earlier->total_ns;
    count.is_ambiguous = g_hash_table_contains(meter->counts, &count.key);
    struct count *kept = g_memdup2(&count, sizeof count);
    g_hash_table_replace(meter->counts, &kept->key, kept);
}

static void process_read(struct cpu_meter *meter, GHashTable *before,
                         const struct tree_process *process)
{
    pid_t pid = process->pid;
    uint64_t total_ns = proc_cpu_ns(pid);
    if (total_ns == 0)
        return;
    count_put(meter, before, process, 0, total_ns);
    g_autoptr(GArray) tids = proc_list(pid);
    for (guint i = 0; i < tids->len; i++) {
        pid_t tid = g_array_index(tids, pid_t, i);
        struct proc_schedule schedule;
        if (proc_read_schedule(pid, tid, &schedule))
            count_put(meter, before, process,
                      process->own_pid == pid ? tid : proc_own_tid(pid, tid), schedule.cpu_ns);
    }
}

void cpu_meter_read(struct cpu_meter *meter, const struct process_tree *tree)
{
    g_autoptr(GHashTable) before = meter->counts;
    meter->counts = counts_new();
    uint64_t now_ns = clock_ns(CLOCK_MONOTONIC);
    meter->interval_ns = (int64_t)MAX(now_ns - meter->read_ns, 1);
    meter->read_ns = now_ns;
    g_autoptr(GPtrArray) processes = process_tree_list(tree);
    for (guint i = 0; i < processes->len; i++)
        process_read(meter, before, processes->pdata[i]);
}

int64_t cpu_meter_interval_ns(const struct cpu_meter *meter)
{
    return meter->interval_ns;
}

const struct cpu_use *cpu_meter_find(const struct cpu_meter *meter, uint32_t pid, uint32_t tid)
{
    uint64_t key = key_of(pid, tid);
    const struct count *count = g_hash_table_lookup(meter->counts, &key);
    return count && !count->is_ambiguous ? &count->use : NULL;
}
