#include "tool/recording/read/id_tables.h"

#include <stdbool.h>
#include <string.h>

static guint array_hash(guint hash, const GPtrArray *array)
{
    for (guint i = 0; i < array->len; i++)
        hash = hash * 33 + g_direct_hash(array->pdata[i]);
    return hash;
}

static guint tables_hash(const void *key)
{
    const struct id_tables *tables = key;
    return array_hash(array_hash(array_hash(0, tables->sites), tables->types), tables->modules);
}

static bool array_equal(const GPtrArray *a, const GPtrArray *b)
{
    return a->len == b->len &&
           (a->len == 0 || memcmp(a->pdata, b->pdata, a->len * sizeof *a->pdata) == 0);
}

static gboolean tables_equal(const void *left, const void *right)
{
    const struct id_tables *a = left;
    const struct id_tables *b = right;
    return array_equal(a->sites, b->sites) && array_equal(a->fields, b->fields) &&
           array_equal(a->types, b->types) && array_equal(a->modules, b->modules);
}

static void tables_free(void *key)
{
    struct id_tables *tables = key;
    g_ptr_array_unref(tables->sites);
    g_ptr_array_unref(tables->fields);
    g_ptr_array_unref(tables->types);
    g_ptr_array_unref(tables->modules);
    g_free(tables);
}

GHashTable *id_tables_set_new(void)
{
    return g_hash_table_new_full(tables_hash, tables_equal, tables_free, NULL);
}

struct id_tables *id_tables_unshare(GHashTable *set, struct id_tables *shared)
{
    if (shared && --shared->users == 0) {
        g_hash_table_steal(set, shared);
        return shared;
    }
    struct id_tables *own = g_new0(struct id_tables, 1);
    own->sites = shared ? g_ptr_array_copy(shared->sites, NULL, NULL) : g_ptr_array_new();
    own->fields = shared ? g_ptr_array_copy(shared->fields, NULL, NULL) : g_ptr_array_new();
    own->types = shared ? g_ptr_array_copy(shared->types, NULL, NULL) : g_ptr_array_new();
    own->modules = shared ? g_ptr_array_copy(shared->modules, NULL, NULL) : g_ptr_array_new();
    return own;
}

struct id_tables *id_tables_share(GHashTable *set, struct id_tables *own)
{
    struct id_tables *shared = g_hash_table_lookup(set, own);
    if (shared)
        tables_free(own);
    else
        g_hash_table_add(set, shared = own);
    shared->users++;
    return shared;
}
