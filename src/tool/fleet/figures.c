#include "tool/fleet/figures.h"

#include "tool/util/each.h"

GHashTable *figures_new(void)
{
    return g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
}

uint64_t figures_get(GHashTable *figures, const char *name)
{
    return GPOINTER_TO_SIZE(g_hash_table_lookup(figures, name));
}

void figures_set(GHashTable *figures, const char *name, uint64_t value)
{
    g_hash_table_insert(figures, g_strdup(name), GSIZE_TO_POINTER(value));
}

void figures_add(GHashTable *figures, const char *name, uint64_t amount)
{
    figures_set(figures, name, figures_get(figures, name) + amount);
}

uint64_t figures_raise(GHashTable *figures, const char *name, uint64_t value)
{
    uint64_t before = figures_get(figures, name);
    if (value <= before)
        return 0;
    figures_set(figures, name, value);
    return value - before;
}

GVariant *figures_save(GHashTable *figures)
{
    GVariantBuilder builder = G_VARIANT_BUILDER_INIT(G_VARIANT_TYPE(FIGURES_TYPE));
    TABLE_EACH(entry, figures)
        g_variant_builder_add(&builder, "{st}", entry.key, (guint64)GPOINTER_TO_SIZE(entry.value));
    return g_variant_builder_end(&builder);
}

GHashTable *figures_restore(GVariant *saved)
{
    GHashTable *figures = figures_new();
    GVariantIter iterator;
    g_variant_iter_init(&iterator, saved);
    const char *name;
    for (guint64 value; g_variant_iter_next(&iterator, "{&st}", &name, &value);)
        figures_set(figures, name, value);
    return figures;
}
