#include "tool/recording/chunks/source_section.h"

#include "tool/recording/chunks/symbol_section.h"

#include <string.h>

bool source_entry_get(struct cursor *section, struct source_entry *entry)
{
    if (!cursor_has_more(section))
        return false;
    struct cursor fields = cursor_text(section);
    *entry = (struct source_entry){.module_id = cursor_uint(&fields)};
    entry->path = cursor_string(&fields);
    entry->stamp.built_unix_ns = cursor_uint(&fields);
    uint64_t origin = cursor_uint(&fields);
    if (origin == STAMP_COMPILER || origin == STAMP_RECORDER) {
        entry->stamp.origin = (enum stamp_origin)origin;
        cursor_copy(&fields, entry->stamp.checksum, sizeof entry->stamp.checksum);
    }
    return !section->failed && !fields.failed;
}

static void source_entry_put(struct buffer *section, const struct source_entry *entry)
{
    struct buffer fields = {0};
    buffer_put_uint(&fields, entry->module_id);
    buffer_put(&fields, entry->path, strlen(entry->path) + 1);
    buffer_put_uint(&fields, entry->stamp.built_unix_ns);
    buffer_put_uint(&fields, entry->stamp.origin);
    if (entry->stamp.origin != STAMP_NONE)
        buffer_put(&fields, entry->stamp.checksum, sizeof entry->stamp.checksum);
    buffer_move_text(section, &fields);
    section->failed |= fields.failed;
    buffer_free(&fields);
}

static guint entry_hash(const void *key)
{
    const struct source_entry *entry = key;
    return g_str_hash(entry->path) + (guint)entry->module_id;
}

static gboolean entry_equal(const void *left, const void *right)
{
    const struct source_entry *a = left;
    const struct source_entry *b = right;
    return a->module_id == b->module_id && g_str_equal(a->path, b->path);
}

static GHashTable *entries_new(void)
{
    return g_hash_table_new_full(entry_hash, entry_equal, g_free, NULL);
}

struct stamping {
    const struct source_origins *origins;
    GHashTable *modules;
    GHashTable *earlier; /* sets of struct source_entry */
    GHashTable *done;
    struct buffer *section;
};

static void stamp_file(struct stamping *stamping, frame_t frame, const char *path)
{
    struct source_entry entry = {frame_module(frame), path, {0}};
    if (g_hash_table_contains(stamping->done, &entry))
        return;
    g_hash_table_add(stamping->done, g_memdup2(&entry, sizeof entry));
    const struct source_entry *earlier = g_hash_table_lookup(stamping->earlier, &entry);
    const struct module_identity *module =
        g_hash_table_lookup(stamping->modules, GSIZE_TO_POINTER(entry.module_id));
    const struct resolver *resolver = stamping->origins->resolver;
    if (earlier)
        entry.stamp = earlier->stamp;
    else if (module && resolver && resolver->stamp_source)
        entry.stamp = resolver->stamp_source(resolver->state, module, frame_address(frame), path,
                                             stamping->origins->is_recording);
    if (entry.stamp.origin != STAMP_NONE || entry.stamp.built_unix_ns > 0)
        source_entry_put(stamping->section, &entry);
}

static void stamp_frame(void *state, frame_t frame, const struct resolved_address *resolved)
{
    for (size_t i = 0; i < resolved->level_count; i++) {
        if (resolved->levels[i].file)
            stamp_file(state, frame, resolved->levels[i].file);
    }
}

void source_section_write(struct cursor symbols, const struct source_origins *origins,
                          struct buffer *section)
{
    g_autoptr(GHashTable) modules = catalogue_modules(origins->catalogue);
    g_autoptr(GHashTable) earlier = entries_new();
    g_autoptr(GHashTable) done = entries_new();
    struct cursor stored = origins->earlier;
    for (struct source_entry entry; source_entry_get(&stored, &entry);)
        g_hash_table_add(earlier, g_memdup2(&entry, sizeof entry));
    symbol_section_read(symbols, stamp_frame,
                        &(struct stamping){origins, modules, earlier, done, section});
}
