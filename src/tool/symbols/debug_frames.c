/* One allocation holds the table, its index and the section. */
#include "tool/symbols/debug_frames.h"

#include "tool/symbols/ranges.h"
#include "tool/symbols/section_stream.h"

static bool piece_take(void *state, const void *bytes, size_t size_bytes)
{
    uint8_t **at = state;
    *at = mempcpy(*at, bytes, size_bytes);
    return true;
}

static struct debug_frame *section_read(const struct stored_section *stored, struct unread *unread)
{
    size_t capacity = debug_frame_capacity(stored->plain_bytes);
    g_autofree struct debug_frame *table =
        g_malloc(sizeof *table + capacity * sizeof *table->entries + stored->plain_bytes);
    table->entries = (struct debug_frame_entry *)(table + 1);
    uint8_t *at = (uint8_t *)(table->entries + capacity);
    table->section = dwarf_range(at, stored->plain_bytes);
    if (!stored_section_read(stored, piece_take, (void *)&at, unread))
        return NULL;
    debug_frame_index(table);
    return g_steal_pointer(&table);
}

static struct debug_frame *named_read(const struct elf_file *file, const char *name)
{
    GElf_Shdr header;
    struct stored_section stored;
    struct unread unread = {0};
    bool is_found = gelf_getshdr(elf_section_find(file->elf, name), &header) &&
                    header.sh_type != SHT_NOBITS &&
                    stored_section_find(&stored, file->elf, file->fd, name, &header, &unread) &&
                    stored.plain_bytes <= DEBUG_FRAME_MAX_BYTES;
    struct debug_frame *table = is_found ? section_read(&stored, &unread) : NULL;
    g_free(unread.reason);
    return table;
}

struct debug_frame *debug_frames_read(const struct elf_file *file)
{
    if (!file)
        return NULL;
    return named_read(file, ".debug_frame") ?: named_read(file, ".zdebug_frame");
}

void debug_frames_add_bounds(GArray *bounds, const struct elf_file *file)
{
    g_autofree struct debug_frame *table =
        file && !elf_section_find(file->elf, ".symtab") ? debug_frames_read(file) : NULL;
    if (!table)
        return;
    for (size_t i = 0; i < table->count; i++) {
        const struct debug_frame_entry *entry = &table->entries[i];
        ranges_add(bounds, entry->start, entry->start + entry->code_bytes, NULL);
    }
    ranges_seal(bounds);
}
