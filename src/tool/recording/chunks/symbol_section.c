#include "tool/recording/chunks/symbol_section.h"

#include "common/format/encode.h"
#include "common/format/entries.h"

#include <stdio.h>

struct symbol_writer {
    struct buffer strings;
    GHashTable *string_numbers; /* from 1; the keys are the resolver's */
    struct buffer entries;
    frame_t frame_before;
    GHashTable *frames; /* this and the next: for symbol_section_write() */
    GHashTable *kernel_frames;
};

static void put_string_number(struct symbol_writer *writing, const char *string)
{
    size_t number = 0;
    if (string) {
        number = GPOINTER_TO_SIZE(g_hash_table_lookup(writing->string_numbers, string));
        if (number == 0) {
            number = g_hash_table_size(writing->string_numbers) + 1;
            g_hash_table_insert(writing->string_numbers, (char *)string, GSIZE_TO_POINTER(number));
            buffer_put(&writing->strings, string, strlen(string) + 1);
        }
    }
    buffer_put_uint(&writing->entries, number);
}

void symbol_writer_put(struct symbol_writer *writing, frame_t frame,
                       const struct resolved_address *resolved)
{
    uint8_t bytes[FRAME_MAX_BYTES];
    struct buffer *entries = &writing->entries;
    buffer_put(entries, bytes, (size_t)(encode_frame(bytes, writing->frame_before, frame) - bytes));
    writing->frame_before = frame;

    buffer_put_uint(entries, frame_address(frame) - resolved->function_start);
    buffer_put_uint(entries, resolved->function_bytes);
    buffer_put_uint(entries, resolved->level_count << 1 | resolved->named);
    for (size_t i = 0; i < resolved->level_count; i++) {
        put_string_number(writing, resolved->levels[i].function);
        put_string_number(writing, resolved->levels[i].file);
        buffer_put_uint(entries, resolved->levels[i].line);
    }
}

static void writing_finish(struct symbol_writer *writing, struct buffer *symbols)
{
    if (writing->entries.size > 0) {
        buffer_move_text(symbols, &writing->strings);
        buffer_put(symbols, writing->entries.data, writing->entries.size);
    }
    symbols->failed |= writing->strings.failed || writing->entries.failed;
    buffer_free(&writing->strings);
    buffer_free(&writing->entries);
}

struct symbol_writer *symbol_writer_new(void)
{
    struct symbol_writer *writer = g_new0(struct symbol_writer, 1);
    writer->string_numbers = g_hash_table_new(g_str_hash, g_str_equal);
    return writer;
}

void symbol_writer_finish(struct symbol_writer *writer, struct buffer *symbols)
{
    writing_finish(writer, symbols);
    g_hash_table_unref(writer->string_numbers);
    g_free(writer);
}

GHashTable *catalogue_modules(struct cursor catalogue)
{
    GHashTable *modules = g_hash_table_new_full(NULL, NULL, NULL, g_free);
    struct module_identity module;
    for (struct name_entry name; name_entry_get(&catalogue, &name);) {
        if (name.kind == CATALOGUE_MODULE && name.id != FRAME_MODULE_NONE &&
            name.id < FRAME_MODULE_INTERPRETED && module_identity_read(name.content, &module))
            g_hash_table_insert(modules, GSIZE_TO_POINTER(name.id),
                                g_memdup2(&module, sizeof module));
    }
    return modules;
}

void kernel_symbols_read(struct cursor catalogue,
                         void (*take)(void *state, frame_t frame,
                                      const struct resolved_address *resolved),
                         void *state)
{
    for (struct name_entry name; name_entry_get(&catalogue, &name);) {
        if (name.kind != CATALOGUE_KERNEL_FUNCTION)
            continue;
        struct resolved_address resolved = {.function_start = frame_address(name.id),
                                            .named = true,
                                            .level_count = 1,
                                            .levels[0].function = cursor_string(&name.content)};
        if (!name.content.failed)
            take(state, name.id, &resolved);
    }
}

static void put_kernel_symbol(void *state, frame_t frame, const struct resolved_address *resolved)
{
    struct symbol_writer *writing = state;
    if (g_hash_table_contains(writing->frames, GSIZE_TO_POINTER(frame)))
        symbol_writer_put(writing, frame, resolved);
    g_hash_table_add(writing->kernel_frames, GSIZE_TO_POINTER(frame));
}

static int frame_compare(const void *a, const void *b)
{
    frame_t left = GPOINTER_TO_SIZE(*(void *const *)a);
    frame_t right = GPOINTER_TO_SIZE(*(void *const *)b);
    return (left > right) - (left < right);
}

void **frames_sorted(GHashTable *frames, guint *count)
{
    void **sorted = g_hash_table_get_keys_as_array(frames, count);
    qsort((void *)sorted, *count, sizeof *sorted, frame_compare);
    return sorted;
}

bool unread_module_get(struct cursor *section, uint64_t *module_id, const char **reason)
{
    *module_id = cursor_uint(section);
    *reason = cursor_string(section);
    return !section->failed;
}

void unread_module_put(struct buffer *section, uint64_t module_id, const char *reason)
{
    buffer_put_uint(section, module_id);
    buffer_put(section, reason, strlen(reason) + 1);
}

void symbol_section_write(GHashTable *frames, struct cursor catalogue,
                          const struct process_entry *process, const struct resolver *resolver,
                          struct buffer *symbols, struct buffer *missing, struct buffer *unread)
{
    guint count;
    g_autofree void **sorted = frames_sorted(frames, &count);
    g_autoptr(GHashTable) modules = catalogue_modules(catalogue);
    g_autoptr(GHashTable) string_numbers = g_hash_table_new(g_str_hash, g_str_equal);
    g_autoptr(GHashTable) kernel_frames = g_hash_table_new(NULL, NULL);
    struct symbol_writer writing = {
        .string_numbers = string_numbers, .frames = frames, .kernel_frames = kernel_frames};
    kernel_symbols_read(catalogue, put_kernel_symbol, &writing);

    uint32_t last_missing = FRAME_MODULE_NONE;
    uint32_t last_unread = FRAME_MODULE_NONE;
    for (guint i = 0; i < count; i++) {
        frame_t frame = GPOINTER_TO_SIZE(sorted[i]);
        const struct module_identity *module =
            g_hash_table_lookup(modules, GSIZE_TO_POINTER(frame_module(frame)));
        struct resolved_address resolved;
        if (frame_module(frame) == FRAME_MODULE_NONE && process && resolver->resolve_generated &&
            resolver->resolve_generated(resolver->state, process, frame_address(frame), &resolved))
            symbol_writer_put(&writing, frame, &resolved);
        if (!module || g_hash_table_contains(kernel_frames, sorted[i]))
            continue;
        if (!resolver->resolve(resolver->state, module, frame_address(frame), &resolved) &&
            last_missing != frame_module(frame)) {
            last_missing = frame_module(frame);
            buffer_put_uint(missing, last_missing);
        }
        if (resolved.unread && last_unread != frame_module(frame)) {
            last_unread = frame_module(frame);
            unread_module_put(unread, last_unread, resolved.unread);
        }
        symbol_writer_put(&writing, frame, &resolved);
    }
    writing_finish(&writing, symbols);
}

static bool read_symbol(struct cursor *section, const GPtrArray *strings, frame_t frame,
                        struct resolved_address *resolved)
{
    resolved->function_start = frame_address(frame) - cursor_uint(section);
    resolved->function_bytes = cursor_uint(section);
    uint64_t word = cursor_uint_below(section, (RESOLVED_MAX_LEVELS + 1) << 1);
    resolved->named = word & 1;
    resolved->level_count = word >> 1;
    for (size_t i = 0; i < resolved->level_count; i++) {
        struct resolved_level *level = &resolved->levels[i];
        level->function = strings->pdata[cursor_uint_below(section, strings->len)];
        level->file = strings->pdata[cursor_uint_below(section, strings->len)];
        level->line = (uint32_t)cursor_uint(section);
        if (!level->function)
            return false;
    }
    return !section->failed && resolved->level_count > 0;
}

bool symbol_section_read(struct cursor section,
                         void (*take)(void *state, frame_t frame,
                                      const struct resolved_address *resolved),
                         void *state)
{
    if (!cursor_has_more(&section))
        return true;
    g_autoptr(GPtrArray) strings = g_ptr_array_new();
    g_ptr_array_add(strings, NULL);
    for (struct cursor text = cursor_text(&section); cursor_has_more(&text);)
        g_ptr_array_add(strings, (char *)cursor_string(&text));

    for (frame_t frame = 0; cursor_has_more(&section);) {
        struct resolved_address resolved;
        resolved.unread = NULL;
        frame = cursor_frame(&section, frame);
        if (!read_symbol(&section, strings, frame, &resolved))
            return false;
        take(state, frame, &resolved);
    }
    return !section.failed;
}

struct symbol_copying {
    struct symbol_writer writing;
    GHashTable *frames;
    char *(*edit_function)(const char *name);
    GStringChunk *names;
};

static void copy_symbol(void *state, frame_t frame, const struct resolved_address *resolved)
{
    struct symbol_copying *copying = state;
    if (!g_hash_table_contains(copying->frames, GSIZE_TO_POINTER(frame)))
        return;
    struct resolved_address copy = *resolved;
    for (size_t i = 0; copying->edit_function && i < copy.level_count; i++) {
        struct resolved_level *level = &copy.levels[i];
        g_autofree char *name = copying->edit_function(level->function);
        level->function = g_string_chunk_insert_const(copying->names, name);
        const char *slash = level->file ? strrchr(level->file, '/') : NULL;
        level->file = slash ? slash + 1 : level->file;
    }
    symbol_writer_put(&copying->writing, frame, &copy);
}

void symbol_section_copy(struct cursor section, GHashTable *frames,
                         char *(*edit_function)(const char *name), struct buffer *symbols)
{
    g_autoptr(GHashTable) string_numbers = g_hash_table_new(g_str_hash, g_str_equal);
    g_autoptr(GStringChunk) names = g_string_chunk_new(BUFSIZ);
    struct symbol_copying copying = {
        {.string_numbers = string_numbers}, frames, edit_function, names};
    symbol_section_read(section, copy_symbol, &copying);
    writing_finish(&copying.writing, symbols);
}
