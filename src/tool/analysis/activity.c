#include "tool/analysis/activity.h"

#include "tool/analysis/order.h"

static void thread_clear(void *thread)
{
    g_free(((struct thread_activity *)thread)->zones);
}

static int compare_threads(const void *left, const void *right)
{
    const struct thread_activity *a = left;
    const struct thread_activity *b = right;
    return order_ascending(a->is_idle, b->is_idle) ?: (a->cpu_percent < b->cpu_percent) - (a->cpu_percent > b->cpu_percent)
               ?: order_descending(a->zones != NULL, b->zones != NULL);
}

static uint64_t thread_cpu_ns(const struct thread_cpu *cpu, const struct cpu_meter *meter)
{
    const struct thread *thread = cpu->thread;
    bool runs = !thread->is_fiber && thread->process->fate == FATE_RUNNING;
    const struct cpu_use *use =
        runs ? cpu_meter_find(meter, thread->process->pid, thread->tid) : NULL;
    return use ? use->used_ns : cpu->sampled_ns;
}

static GArray *threads_rank(const struct activity *activity, const struct cpu_meter *meter)
{
    const struct summary *summary = activity->summary;
    g_autofree char **zones = g_new0(char *, summary->recording->threads->len);
    for (guint i = 0; i < summary->last_moments->len; i++) {
        const struct last_moment *moment =
            &g_array_index(summary->last_moments, struct last_moment, i);
        GString *text = g_string_new(NULL);
        last_moment_append_zones(text, moment);
        zones[moment->thread->index] = g_string_free(text, text->len == 0);
    }
    g_autofree bool *are_idle = g_new0(bool, summary->recording->threads->len);
    for (guint i = 0; i < summary->wall->threads->len; i++) {
        const struct thread_wall *row =
            &g_array_index(summary->wall->threads, struct thread_wall, i);
        are_idle[row->thread->index] = thread_wall_is_idle(row);
    }
    GArray *threads = g_array_new(false, false, sizeof(struct thread_activity));
    g_array_set_clear_func(threads, thread_clear);
    for (guint i = 0; i < summary->threads->len; i++) {
        const struct thread_cpu *cpu = &g_array_index(summary->threads, struct thread_cpu, i);
        struct thread_activity row = {cpu->thread,
                                      100.0 * thread_cpu_ns(cpu, meter) / activity->interval_ns,
                                      g_steal_pointer(&zones[cpu->thread->index]), false};
        /* Its samples can be of a wait that is far older than the interval. */
        row.is_idle = are_idle[cpu->thread->index] && row.cpu_percent < 1;
        const struct process *process = cpu->thread->process;
        if (cpu->samples > 0 ||
            (process->fate == FATE_RUNNING && cpu->thread->end_ns >= process->end_ns))
            g_array_append_val(threads, row);
        else
            thread_clear(&row);
    }
    for (guint i = 0; i < summary->recording->threads->len; i++)
        g_free(zones[i]);
    g_array_sort(threads, compare_threads);
    return threads;
}

static int compare_zones(const void *left, const void *right)
{
    return order_descending(((const struct zone_activity *)left)->total_ns,
                            ((const struct zone_activity *)right)->total_ns);
}

/* The clock is recalibrated at each refresh, so convert both totals at the same tick rate. */
struct earlier_total {
    uint64_t calls;
    double total_ticks;
};

/* Each process has a baseline of its own, so that its end takes nothing from the others. */
static void total_add(const struct site_total *total, struct zone_activity *zone,
                      GHashTable *before, GHashTable *after)
{
    char *key = g_strdup_printf("%" G_GUINT64_FORMAT " %s", total->process->id, total->site->name);
    struct earlier_total *now = g_hash_table_lookup(after, key);
    const struct earlier_total *earlier = now ? NULL : g_hash_table_lookup(before, key);
    if (earlier) {
        zone->calls -= earlier->calls;
        zone->total_ns -= (uint64_t)(earlier->total_ticks * total->process->tick_ns);
    }
    if (now)
        g_free(key);
    else
        g_hash_table_insert(after, key, now = g_new0(struct earlier_total, 1));
    zone->calls += total->calls;
    zone->total_ns += total->total_ns;
    now->calls += total->calls;
    now->total_ticks += (double)total->total_ns / total->process->tick_ns;
}

static GHashTable *totals_new(void)
{
    return g_hash_table_new_full(g_str_hash, g_str_equal, g_free, g_free);
}

static GArray *zones_since(const struct activity *activity, struct activity_baseline *baseline)
{
    const GArray *all = activity->summary->zones;
    GArray *zones = g_array_new(false, true, sizeof(struct zone_activity));
    g_array_set_size(zones, all->len);
    g_autoptr(GHashTable) by_name = g_hash_table_new(g_str_hash, g_str_equal);
    for (guint i = 0; i < all->len; i++) {
        struct zone_activity *zone = &g_array_index(zones, struct zone_activity, i);
        zone->stats = &g_array_index(all, struct zone_stats, i);
        g_hash_table_insert(by_name, (char *)zone->stats->name, zone);
    }
    g_autoptr(GHashTable) before = baseline->totals ?: totals_new();
    baseline->totals = totals_new();
    const GPtrArray *totals = activity->summary->recording->totals;
    for (guint i = 0; i < totals->len; i++) {
        const struct site_total *total = totals->pdata[i];
        struct zone_activity *zone = g_hash_table_lookup(by_name, total->site->name);
        if (zone && total->site->kind != SITE_MARKER)
            total_add(total, zone, before, baseline->totals);
    }
    for (guint i = 0; i < zones->len; i++) {
        struct zone_activity *zone = &g_array_index(zones, struct zone_activity, i);
        zone->calls = (uint64_t)MAX((int64_t)zone->calls, 0);
        zone->total_ns = zone->calls > 0 ? (uint64_t)MAX((int64_t)zone->total_ns, 0) : 0;
    }
    g_array_sort(zones, compare_zones);
    return zones;
}

/* Records overwritten between two refreshes do not count as lost. */
static uint64_t count_lost(const struct recording *recording)
{
    uint64_t records = 0;
    for (guint i = 0; i < recording->losses->len; i++) {
        const struct loss *loss = recording->losses->pdata[i];
        records += loss->cause == LOSS_READER_BEHIND ? 0 : loss->records;
    }
    return records;
}

static int rank_as_head(const struct process *process, uint32_t head_pid)
{
    return 4 * (process->fate == FATE_RUNNING) + 2 * (process->pid == head_pid) +
           (process->fate != FATE_EXECED);
}

/* The kernel no longer has the count of a process that has ended, so its samples stand in. */
static void processes_count(struct activity *activity, const struct cpu_meter *meter,
                            uint32_t head_pid)
{
    const struct summary *summary = activity->summary;
    const GPtrArray *processes = summary->recording->processes;
    uint64_t cpu_ns = 0;
    activity->process = processes->pdata[0];
    for (guint i = 0; i < processes->len; i++) {
        const struct process *process = processes->pdata[i];
        const struct cpu_use *use = cpu_meter_find(meter, process->pid, 0);
        if (rank_as_head(process, head_pid) > rank_as_head(activity->process, head_pid))
            activity->process = process;
        activity->process_count += process->fate == FATE_RUNNING;
        activity->knows_cpu |= use || process->rate_hz > 0;
        cpu_ns += use && process->fate != FATE_EXECED ? use->used_ns : 0;
    }
    for (guint i = 0; i < summary->threads->len; i++) {
        const struct thread_cpu *cpu = &g_array_index(summary->threads, struct thread_cpu, i);
        cpu_ns += cpu_meter_find(meter, cpu->thread->process->pid, 0) ? 0 : cpu->sampled_ns;
    }
    activity->cpu_percent = 100.0 * cpu_ns / activity->interval_ns;
    const struct process *head = activity->process;
    const struct cpu_use *use = cpu_meter_find(meter, head->pid, 0);
    activity->age_ns = use ? (int64_t)use->age_ns : head->end_ns - head->start_ns;
}

struct activity *activity_new(struct recording *recording, const struct cpu_meter *meter,
                              struct activity_baseline *baseline, GError **error)
{
    struct summary *summary =
        summary_new(recording, &SCOPE_ALL, SUMMARY_CPU | SUMMARY_WALL | SUMMARY_ZONES, error);
    if (!summary)
        return NULL;
    struct activity *activity = g_new0(struct activity, 1);
    activity->summary = summary;
    activity->interval_ns = cpu_meter_interval_ns(meter);
    processes_count(activity, meter, baseline->head_pid);
    activity->time_ns =
        baseline->totals ? baseline->time_ns + activity->interval_ns : activity->process->end_ns;
    activity->lost_records = count_lost(recording);
    activity->threads = threads_rank(activity, meter);
    activity->functions = functions_rank(summary->cpu_tree, FUNCTIONS_BY_SELF);
    guint hot = 0;
    while (hot < activity->functions->len &&
           g_array_index(activity->functions, struct function_weight, hot).self > 0)
        hot++;
    g_array_set_size(activity->functions, hot);
    activity->own_functions = functions_rank_own(summary->cpu_tree, FUNCTIONS_BY_SELF, false);
    activity->zones = zones_since(activity, baseline);
    baseline->time_ns = activity->time_ns;
    return activity;
}

void activity_free(struct activity *activity)
{
    g_array_unref(activity->threads);
    g_array_unref(activity->functions);
    g_array_unref(activity->own_functions);
    g_array_unref(activity->zones);
    summary_free(activity->summary);
    g_free(activity);
}

void activity_baseline_clear(struct activity_baseline *baseline)
{
    g_clear_pointer(&baseline->totals, g_hash_table_unref);
}
