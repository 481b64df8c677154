#include "tool/analysis/activity.h"

#include "tool/analysis/call_tree.h"
#include "tool/analysis/order.h"

static void thread_clear(void *thread)
{
    g_free(((struct thread_activity *)thread)->zones);
}

static int compare_threads(const void *left, const void *right)
{
    const struct thread_activity *a = left;
    const struct thread_activity *b = right;
    return (a->cpu_percent < b->cpu_percent) - (a->cpu_percent > b->cpu_percent)
               ?: order_descending(a->zones != NULL, b->zones != NULL);
}

static GArray *threads_rank(const struct activity *activity)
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
    GArray *threads = g_array_new(false, false, sizeof(struct thread_activity));
    g_array_set_clear_func(threads, thread_clear);
    for (guint i = 0; i < summary->threads->len; i++) {
        const struct thread_cpu *cpu = &g_array_index(summary->threads, struct thread_cpu, i);
        struct thread_activity row = {cpu->thread, 100.0 * cpu->sampled_ns / activity->interval_ns,
                                      zones[cpu->thread->index]};
        if (cpu->samples > 0 || cpu->thread->end_ns >= activity->process->end_ns)
            g_array_append_val(threads, row);
    }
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

static GArray *zones_since(const struct activity *activity, struct activity_baseline *baseline)
{
    const GArray *all = activity->summary->zones;
    double tick_ns = activity->process->tick_ns;
    GArray *zones = g_array_new(false, false, sizeof(struct zone_activity));
    for (guint i = 0; i < all->len; i++) {
        struct zone_stats *stats = &g_array_index(all, struct zone_stats, i);
        struct earlier_total *earlier = g_hash_table_lookup(baseline->totals, stats->name);
        if (!earlier) {
            earlier = g_new0(struct earlier_total, 1);
            g_hash_table_insert(baseline->totals, g_strdup(stats->name), earlier);
        }
        double total_ns = (double)stats->total_ns - earlier->total_ticks * tick_ns;
        struct zone_activity zone = {stats, stats->calls - MIN(earlier->calls, stats->calls), 0};
        zone.total_ns = zone.calls > 0 ? (uint64_t)MAX(total_ns, 0) : 0;
        g_array_append_val(zones, zone);
        *earlier = (struct earlier_total){stats->calls, (double)stats->total_ns / tick_ns};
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

struct activity *activity_new(struct recording *recording, struct activity_baseline *baseline,
                              GError **error)
{
    struct summary *summary =
        summary_new(recording, &SCOPE_ALL, SUMMARY_CPU | SUMMARY_ZONES, error);
    if (!summary)
        return NULL;
    if (!baseline->totals)
        baseline->totals = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, g_free);
    struct activity *activity = g_new0(struct activity, 1);
    activity->summary = summary;
    activity->process = recording->processes->pdata[0];
    activity->interval_ns = MAX(activity->process->end_ns - baseline->time_ns, 1);
    activity->cpu_percent = 100.0 * summary->cpu->total / activity->interval_ns;
    activity->lost_records = count_lost(recording);
    activity->threads = threads_rank(activity);
    activity->functions = functions_rank(summary->cpu_tree, FUNCTIONS_BY_SELF);
    guint hot = 0;
    while (hot < activity->functions->len &&
           g_array_index(activity->functions, struct function_weight, hot).self > 0)
        hot++;
    g_array_set_size(activity->functions, hot);
    activity->zones = zones_since(activity, baseline);
    baseline->time_ns = activity->process->end_ns;
    return activity;
}

void activity_free(struct activity *activity)
{
    g_array_unref(activity->threads);
    g_array_unref(activity->functions);
    g_array_unref(activity->zones);
    summary_free(activity->summary);
    g_free(activity);
}

void activity_baseline_clear(struct activity_baseline *baseline)
{
    g_clear_pointer(&baseline->totals, g_hash_table_unref);
}
