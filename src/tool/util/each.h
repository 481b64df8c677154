/* A loop over a hash table, in which `entry.key` and `entry.value` are each of its entries. */
#pragma once

#include <glib.h>

struct table_entry {
    GHashTableIter iterator; /* for removing the entry */
    void *key;
    void *value;
};

static inline struct table_entry table_entry_first(GHashTable *table)
{
    struct table_entry entry = {0};
    g_hash_table_iter_init(&entry.iterator, table);
    return entry;
}

/* NOLINTBEGIN(bugprone-macro-parentheses): the argument is a name that is declared. */
#define TABLE_EACH(entry, table)                              \
    for (struct table_entry entry = table_entry_first(table); \
         g_hash_table_iter_next(&entry.iterator, &entry.key, &entry.value);)
/* NOLINTEND(bugprone-macro-parentheses) */
