#include "tool/analysis/tally.h"

void tally_add(struct tally *tally, const void *key, const void *example, double time_ns)
{
    if (!tally->entries)
        tally->entries = g_hash_table_new_full(NULL, NULL, NULL, g_free);
    struct tally_entry *entry = g_hash_table_lookup(tally->entries, key);
    if (!entry) {
        entry = g_memdup2(&(struct tally_entry){.key = key, .example = example}, sizeof *entry);
        g_hash_table_insert(tally->entries, (void *)key, entry);
    }
    entry->time_ns += time_ns;
    tally->total_ns += time_ns;
    if (entry->time_ns > tally->most.time_ns)
        tally->most = *entry;
}

void tally_drop_most(struct tally *tally)
{
    g_hash_table_remove(tally->entries, tally->most.key);
    tally->most = (struct tally_entry){0};
    GHashTableIter iterator;
    g_hash_table_iter_init(&iterator, tally->entries);
    for (void *entry; g_hash_table_iter_next(&iterator, NULL, &entry);) {
        if (((struct tally_entry *)entry)->time_ns > tally->most.time_ns)
            tally->most = *(struct tally_entry *)entry;
    }
}

void tally_clear(struct tally *tally)
{
    g_clear_pointer(&tally->entries, g_hash_table_destroy);
}
