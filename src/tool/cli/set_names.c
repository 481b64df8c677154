#include "tool/cli/set_names.h"

#include "common/format/catalogue.h"
#include "common/region/state_dump.h"
#include "common/settings/settings_item.h"
#include "common/settings/spelling.h"

static void names_add(GHashTable *names, struct name_entry *entry)
{
    struct cursor *content = &entry->content;
    if (entry->kind == CATALOGUE_SITE) {
        cursor_take(content, sizeof(struct site_entry));
        g_hash_table_add(names, g_ascii_strdown(cursor_string(content), -1));
    } else if (entry->kind == CATALOGUE_TYPE) {
        struct type_entry type;
        cursor_copy(content, &type, sizeof type);
        cursor_take(content, type.field_count * sizeof(uint32_t));
    } else {
        return;
    }
    /* A site's category, or a type's name. */
    g_hash_table_add(names, g_ascii_strdown(cursor_string(content), -1));
}

static GHashTable *names_read(const struct region_file *file)
{
    GHashTable *names = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
    g_hash_table_add(names, g_strdup("*"));
    struct region_view view;
    struct catalogue_copy copy = {0};
    if (view_init(&view, file->header, file->size_bytes))
        state_dump_catalogue(&view, &copy, &(struct chunk_sink){0});
    struct cursor entries = cursor_make(copy.section.data, copy.section.size);
    for (struct name_entry entry; name_entry_get(&entries, &entry);)
        names_add(names, &entry);
    buffer_free(&copy.section);
    buffer_free(&copy.unfinished);
    return names;
}

static char *remark_make(GHashTable *names, const char *name)
{
    struct spelling spelling = {.typed = name};
    GHashTableIter iterator;
    g_hash_table_iter_init(&iterator, names);
    for (void *known; g_hash_table_iter_next(&iterator, &known, NULL);)
        if (strlen(known) > 1)
            spelling_offer(&spelling, known);
    if (spelling.nearest)
        return g_strdup_printf("nothing named '%s' has been recorded yet; did you mean '%s'?", name,
                               spelling.nearest);
    return g_strdup_printf("nothing named '%s' has been recorded yet; it applies once there is",
                           name);
}

GPtrArray *names_check(const struct region_file *file, const char *settings)
{
    GPtrArray *remarks = g_ptr_array_new_with_free_func(g_free);
    g_autoptr(GHashTable) names = names_read(file);
    for (struct settings_item item; settings_item_next(&settings, &item);) {
        g_autofree char *name = g_ascii_strdown(item.name, -1);
        if (!item.has_name || g_hash_table_contains(names, name) ||
            g_ascii_strcasecmp(item.value, "default") == 0 ||
            g_ascii_strcasecmp(item.key, "period") == 0)
            continue;
        g_ptr_array_add(remarks, remark_make(names, item.name));
        g_hash_table_add(names, g_steal_pointer(&name));
    }
    return remarks;
}
