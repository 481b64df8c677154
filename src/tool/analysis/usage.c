#include "tool/analysis/usage.h"

#include "tool/analysis/order.h"

GHashTable *usage_summary_new(void)
{
    return g_hash_table_new_full(NULL, NULL, NULL, g_free);
}

void usage_summary_add(GHashTable *summary, const struct usage_event *reading)
{
    void *key = reading->thread ? (void *)reading->thread : (void *)reading->process;
    struct usage_stats *stats = g_hash_table_lookup(summary, key);
    if (!stats) {
        stats = g_new(struct usage_stats, 1);
        *stats = (struct usage_stats){.process = reading->process, .thread = reading->thread};
        g_hash_table_insert(summary, key, stats);
    }
    for (int field = USAGE_PERIOD_NS; field < USAGE_PROCESS_FIELDS; field++)
        stats->of[field] = field < USAGE_THREAD_FIELDS ? stats->of[field] + reading->of[field]
                                                       : MAX(stats->of[field], reading->of[field]);
    stats->peak_load = MAX(stats->peak_load, reading->load);
}

static int compare_stats(const void *left, const void *right)
{
    const struct usage_stats *a = *(const struct usage_stats *const *)left;
    const struct usage_stats *b = *(const struct usage_stats *const *)right;
    return order_ascending(a->thread != NULL, b->thread != NULL)
               ?: order_descending(a->of[USAGE_USER_NS] + a->of[USAGE_SYSTEM_NS],
                                   b->of[USAGE_USER_NS] + b->of[USAGE_SYSTEM_NS])
               ?: order_ascending(a->thread ? a->thread->index : a->process->index,
                                  b->thread ? b->thread->index : b->process->index);
}

GPtrArray *usage_summary_rank(GHashTable *summary)
{
    GPtrArray *ranked = g_ptr_array_new();
    GHashTableIter iterator;
    g_hash_table_iter_init(&iterator, summary);
    for (void *stats; g_hash_table_iter_next(&iterator, NULL, &stats);)
        g_ptr_array_add(ranked, stats);
    g_ptr_array_sort(ranked, compare_stats);
    return ranked;
}
