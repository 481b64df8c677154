/* Writes the rule cache. Runs in signal handlers. */
#include "common/unwind/rule_cache.h"

/* The ways take turns: the one written less often holds the older rule. */
static struct rule_entry *victim_choose(struct rule_entry *set)
{
    return &set[atomic_load_explicit(&set[0].sequence, memory_order_relaxed) >
                atomic_load_explicit(&set[1].sequence, memory_order_relaxed)];
}

void rule_cache_put(struct rule_cache *cache, uint64_t key, struct code_point point)
{
    struct rule_entry *entry = victim_choose(rule_cache_set(cache, key));
    /* The acquire pairs with the previous writer's release below. */
    uint64_t sequence = atomic_fetch_or_explicit(&entry->sequence, 1, memory_order_acquire);
    if (sequence % 2)
        return;
    atomic_thread_fence(memory_order_release);
    atomic_store_explicit(&entry->key, key, memory_order_relaxed);
    atomic_store_explicit(&entry->frame, point.frame, memory_order_relaxed);
    atomic_store_explicit(&entry->rule, point.rule, memory_order_relaxed);
    atomic_store_explicit(&entry->sequence, sequence + 2, memory_order_release);
}
