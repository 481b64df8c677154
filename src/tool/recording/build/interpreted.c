/* The names of interpreters, and of the files and functions that they run. */
#include "tool/recording/build/state.h"

/* Returns 0 if the entry is new and has no room. */
static uint32_t name_intern(struct built_process *process, enum catalogue_kind kind,
                            const void *entry, size_t entry_bytes, const char *text)
{
    struct buffer content = {0};
    buffer_put(&content, entry, entry_bytes);
    buffer_put_terminated(&content, text);
    g_autoptr(GByteArray) bytes = g_byte_array_sized_new((guint)content.size + 1);
    g_byte_array_append(bytes, &(uint8_t){kind}, 1);
    g_byte_array_append(bytes, content.data, (guint)content.size);
    g_autoptr(GBytes) key = g_byte_array_free_to_bytes(g_steal_pointer(&bytes));
    uint32_t id = GPOINTER_TO_UINT(g_hash_table_lookup(process->interpreted_ids, key));
    if (id == 0 && process->interpreted_bytes < BUILDER_INTERPRETED_BYTES) {
        process->interpreted_bytes += catalogue_entry_stride((uint32_t)content.size);
        id = built_process_add_name(process, kind, &content);
        g_hash_table_insert(process->interpreted_ids, g_steal_pointer(&key), GUINT_TO_POINTER(id));
        if (process->interpreted_bytes >= BUILDER_INTERPRETED_BYTES)
            built_process_add_notice(process, "The names of a process's interpreted functions "
                                              "filled 2 MiB. Any further ones are unnamed.");
        return id;
    }
    buffer_free(&content);
    return id;
}

uint32_t built_process_add_interpreter(struct built_process *process, uint32_t module,
                                       const char *language)
{
    const struct interpreter_entry entry = {.module = module};
    return name_intern(process, CATALOGUE_INTERPRETER, &entry, sizeof entry, language);
}

frame_t built_process_interpreted_frame(struct built_process *process, uint32_t interpreter,
                                        const struct interpreted_frame *frame)
{
    const struct interpreted_file_entry file = {.interpreter = interpreter};
    const struct interpreted_function_entry function = {
        .file = name_intern(process, CATALOGUE_INTERPRETED_FILE, &file, sizeof file, frame->file),
        .first_line = frame->first_line};
    uint32_t id = name_intern(process, CATALOGUE_INTERPRETED_FUNCTION, &function, sizeof function,
                              frame->name);
    return frame_interpreted(id, id ? frame->line : INTERPRETED_UNNAMED);
}
