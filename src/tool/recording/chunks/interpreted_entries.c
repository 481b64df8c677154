#include "tool/recording/chunks/interpreted_entries.h"

#include "common/format/catalogue.h"
#include "common/format/entries.h"

static GHashTable *used_functions_new(GHashTable *frames)
{
    GHashTable *ids = g_hash_table_new(NULL, NULL);
    GHashTableIter all;
    g_hash_table_iter_init(&all, frames);
    for (void *frame; g_hash_table_iter_next(&all, &frame, NULL);)
        if (frame_module(GPOINTER_TO_SIZE(frame)) == FRAME_MODULE_INTERPRETED)
            g_hash_table_add(ids, GSIZE_TO_POINTER(frame_function(GPOINTER_TO_SIZE(frame))));
    return ids;
}

static GHashTable *used_files_new(struct cursor catalogue, GHashTable *functions)
{
    GHashTable *ids = g_hash_table_new(NULL, NULL);
    struct interpreted_function_entry entry;
    for (struct name_entry name; name_entry_get(&catalogue, &name);)
        if (name.kind == CATALOGUE_INTERPRETED_FUNCTION &&
            g_hash_table_contains(functions, GSIZE_TO_POINTER(name.id)) &&
            cursor_copy(&name.content, &entry, sizeof entry))
            g_hash_table_add(ids, GSIZE_TO_POINTER(entry.file));
    return ids;
}

void catalogue_copy_used(struct cursor catalogue, GHashTable *frames, struct buffer *out)
{
    g_autoptr(GHashTable) functions = used_functions_new(frames);
    g_autoptr(GHashTable) files = used_files_new(catalogue, functions);
    for (struct name_entry name; name_entry_get(&catalogue, &name);) {
        GHashTable *used = name.kind == CATALOGUE_INTERPRETED_FUNCTION ? functions
                           : name.kind == CATALOGUE_INTERPRETED_FILE   ? files
                                                                       : NULL;
        if (!used || g_hash_table_contains(used, GSIZE_TO_POINTER(name.id)))
            name_entry_put(out, &name);
    }
}
