/* A package joins the sections of many units, and has an index of each unit's share. Only that
 * share is read, and of the strings, which all units have in common, only those that it uses. So
 * memory does not grow with the package. Nothing is mapped, since a build overwrites these files.
 */
#include "tool/symbols/split_file.h"

#include "tool/symbols/elf_file.h"
#include "tool/symbols/section_stream.h"
#include "tool/symbols/spill.h"

#include <dwarf.h>
#include <sys/stat.h>
#include <unistd.h>

enum {
    UNIT_MAX_BYTES = INT32_MAX, /* of one section */
    WINDOW_BYTES = 4096
};

struct section {
    enum dwarf_section kind;
    struct stored_section stored;
    struct spill *expanded; /* of a compressed section, once it was needed */
};

struct split_file {
    char *path;
    int fd;
    Elf *elf;
    struct stat opened;
    struct unread *unread;
    GArray *sections;    /* gcc gives each type unit a section of its own */
    struct cursor index; /* its bytes are owned; `at` is NULL unless this is a package */
};

struct expansion {
    struct spill *spill;
    size_t offset;
};

static bool expand_next(void *state, const void *bytes, size_t size_bytes)
{
    struct expansion *expansion = state;
    expansion->offset += size_bytes;
    return spill_write(expansion->spill, expansion->offset - size_bytes, bytes, size_bytes);
}

static bool section_expand(struct section *section, struct unread *unread)
{
    struct expansion expansion = {.spill = spill_new(section->stored.plain_bytes)};
    if (expansion.spill && stored_section_read(&section->stored, expand_next, &expansion, unread))
        section->expanded = expansion.spill;
    else
        spill_free(expansion.spill);
    return section->expanded;
}

static bool section_copy(struct split_file *file, struct section *section, uint64_t offset,
                         void *out, size_t size_bytes)
{
    const struct stored_section *stored = &section->stored;
    if (offset > stored->plain_bytes || size_bytes > stored->plain_bytes - offset)
        return false;
    if (stored->packing == PACKING_NONE)
        return pread(file->fd, out, size_bytes, (off_t)(stored->offset + offset)) ==
               (ssize_t)size_bytes;
    if (!section->expanded && !section_expand(section, file->unread))
        return false;
    memcpy(out, (const char *)spill_seal(section->expanded) + offset, size_bytes);
    spill_trim();
    return true;
}

/* Adds to `owned`, whose bytes are on the heap. */
static bool section_append(struct split_file *file, struct section *section, uint64_t offset,
                           uint64_t size_bytes, struct cursor *owned)
{
    if (size_bytes == 0)
        return true;
    uint8_t *bytes = size_bytes <= UNIT_MAX_BYTES - owned->left
                         ? g_try_realloc((void *)owned->at, owned->left + size_bytes)
                         : NULL;
    if (!bytes)
        return false;
    owned->at = bytes;
    owned->left += size_bytes;
    return section_copy(file, section, offset, bytes + owned->left - size_bytes, size_bytes);
}

static void find_sections(struct split_file *file)
{
    size_t names = 0;
    elf_getshdrstrndx(file->elf, &names);
    GElf_Shdr header;
    for (Elf_Scn *next = NULL; (next = elf_nextscn(file->elf, next));) {
        const char *name =
            gelf_getshdr(next, &header) ? elf_strptr(file->elf, names, header.sh_name) : NULL;
        struct section section = {.kind = dwarf_section_named(name, ".dwo")};
        bool is_index = name && g_str_has_suffix(name, "debug_cu_index");
        bool is_used = section.kind != DWARF_SECTION_COUNT && section.kind != DWARF_ADDR;
        if (!(is_index || is_used) || header.sh_type == SHT_NOBITS ||
            !stored_section_find(&section.stored, file->elf, file->fd, name, &header, file->unread))
            continue;
        if (is_used)
            g_array_append_val(file->sections, section);
        else if (!section_append(file, &section, 0, section.stored.plain_bytes, &file->index))
            cursor_fail(&file->index);
        if (is_index)
            spill_free(section.expanded);
    }
}

struct split_file *split_file_open(const char *path, struct unread *unread)
{
    int fd = regular_file_open(path);
    if (fd < 0)
        return NULL;
    struct split_file *file = g_new(struct split_file, 1);
    *file = (struct split_file){.path = g_strdup(path),
                                .fd = fd,
                                .unread = unread,
                                .sections = g_array_new(FALSE, FALSE, sizeof(struct section))};
    fstat(fd, &file->opened);
    file->elf = elf_begin(fd, ELF_C_READ, NULL);
    find_sections(file);
    return file;
}

void split_file_close(struct split_file *file)
{
    for (guint i = 0; i < file->sections->len; i++)
        spill_free(g_array_index(file->sections, struct section, i).expanded);
    g_array_unref(file->sections);
    g_free((void *)file->index.at);
    elf_end(file->elf);
    close(file->fd);
    g_free(file->path);
    g_free(file);
}

const char *split_file_path(const struct split_file *file)
{
    return file->path;
}

struct timespec split_file_time(const struct split_file *file)
{
    return file->opened.st_mtim;
}

bool split_file_is_package(const struct split_file *file)
{
    return file->index.at;
}

static bool read_whole(struct split_file *file, struct dwarf_sections *out)
{
    for (guint i = 0; i < file->sections->len; i++) {
        struct section *section = &g_array_index(file->sections, struct section, i);
        if (!section_append(file, section, 0, section->stored.plain_bytes, &out->of[section->kind]))
            return false;
    }
    return true;
}

/* Packages. */

static struct section *section_of_kind(struct split_file *file, enum dwarf_section kind)
{
    for (guint i = 0; i < file->sections->len; i++)
        if (g_array_index(file->sections, struct section, i).kind == kind)
            return &g_array_index(file->sections, struct section, i);
    return NULL;
}

/* Returns a row, counted from 1, or 0. `table` is the slots' ids and then their rows. */
static uint64_t index_find_row(struct cursor table, uint64_t slot_count, uint64_t id)
{
    uint64_t step = (id >> 32) | 1;
    for (uint64_t i = 0; i < slot_count; i++) {
        uint64_t slot = (id + i * step) & (slot_count - 1);
        struct cursor ids = cursor_from(table, slot * sizeof id);
        struct cursor rows = cursor_from(table, slot_count * sizeof id + slot * sizeof(uint32_t));
        uint64_t row = cursor_fixed(&rows, sizeof(uint32_t));
        if (!row || cursor_fixed(&ids, sizeof id) == id)
            return row;
    }
    return 0;
}

/* Version 2 is GNU's, for DWARF 4. It has macros under the number of range lists. */
static enum dwarf_section column_kind(uint64_t column, uint64_t version)
{
    switch (column) {
    case DW_SECT_INFO:
        return DWARF_INFO;
    case DW_SECT_ABBREV:
        return DWARF_ABBREV;
    case DW_SECT_STR_OFFSETS:
        return DWARF_STR_OFFSETS;
    case DW_SECT_RNGLISTS:
        return version >= 5 ? DWARF_RNGLISTS : DWARF_SECTION_COUNT;
    default:
        return DWARF_SECTION_COUNT;
    }
}

static bool read_shares(struct split_file *file, uint64_t id, struct dwarf_sections *out)
{
    const size_t word = sizeof(uint32_t);
    struct cursor index = file->index;
    uint64_t version = cursor_fixed(&index, word);
    uint64_t row_bytes = cursor_fixed(&index, word) * word;
    uint64_t row_count = cursor_fixed(&index, word);
    uint64_t slot_count = cursor_fixed(&index, word);
    uint64_t row =
        index_find_row(cursor_take(&index, slot_count * (sizeof id + word)), slot_count, id);
    struct cursor columns = cursor_take(&index, row_bytes);
    if (index.failed || (version != 2 && version != 5) || row == 0 || row > row_count)
        return false;
    struct cursor offsets = cursor_from(index, (row - 1) * row_bytes);
    struct cursor sizes = cursor_from(offsets, row_count * row_bytes);
    while (cursor_has_more(&columns)) {
        struct section *section =
            section_of_kind(file, column_kind(cursor_fixed(&columns, word), version));
        uint64_t offset = cursor_fixed(&offsets, word);
        uint64_t size_bytes = cursor_fixed(&sizes, word);
        if (section && !section_append(file, section, offset, size_bytes, &out->of[section->kind]))
            return false;
    }
    return !sizes.failed;
}

/* Strings that a unit uses one after another mostly lie side by side. */
struct window {
    struct section *section;
    uint64_t offset;
    size_t size_bytes;
    char bytes[WINDOW_BYTES];
};

static bool append_string(struct split_file *file, struct window *window, uint64_t offset,
                          GString *strings)
{
    uint64_t end = window->section->stored.plain_bytes;
    while (offset < end && strings->len < UNIT_MAX_BYTES) {
        if (offset - window->offset >= window->size_bytes) {
            window->offset = offset;
            window->size_bytes = MIN(WINDOW_BYTES, end - offset);
            if (!section_copy(file, window->section, offset, window->bytes, window->size_bytes))
                return false;
        }
        const char *text = window->bytes + (offset - window->offset);
        size_t left = window->size_bytes - (offset - window->offset);
        size_t length = strnlen(text, left);
        g_string_append_len(strings, text, (gssize)MIN(length + 1, left));
        if (length < left)
            return true;
        offset += left;
    }
    return false;
}

/* Gives the unit a string section of its own, and points its offsets there. */
static bool gather_strings(struct split_file *file, struct dwarf_sections *sections)
{
    uint8_t offset_bytes = 0;
    struct cursor info = sections->of[DWARF_INFO];
    if (!info.at || !sections->of[DWARF_STR_OFFSETS].at)
        return info.at;
    struct cursor unit = dwarf_take_unit(&info, &offset_bytes);
    struct cursor offsets = sections->of[DWARF_STR_OFFSETS];
    if (cursor_fixed(&unit, sizeof(uint16_t)) >= 5)
        offsets = cursor_from(dwarf_take_unit(&offsets, &offset_bytes), sizeof(uint32_t));

    struct window window = {.section = section_of_kind(file, DWARF_STR)};
    GString *strings = g_string_new(NULL);
    bool is_whole = true;
    while (is_whole && offsets.left >= offset_bytes) {
        uint8_t *slot = (uint8_t *)offsets.at;
        uint64_t own_offset = strings->len;
        is_whole = window.section &&
                   append_string(file, &window, cursor_fixed(&offsets, offset_bytes), strings);
        memcpy(slot, &own_offset, offset_bytes);
    }
    sections->of[DWARF_STR].left = strings->len;
    sections->of[DWARF_STR].at = (uint8_t *)g_string_free(strings, FALSE);
    return is_whole;
}

/* Units. */

static bool file_is_unchanged(const struct split_file *file)
{
    struct stat now;
    return fstat(file->fd, &now) == 0 && now.st_size == file->opened.st_size &&
           memcmp(&now.st_mtim, &file->opened.st_mtim, sizeof now.st_mtim) == 0;
}

/* Asking libdw for a unit's second entry could make it open files. */
static bool unit_find_die(struct split_unit *unit, uint64_t wanted_id)
{
    uint8_t type = 0;
    for (Dwarf_CU *next = NULL;
         dwarf_get_units(unit->image, next, &next, NULL, &type, &unit->die, NULL) == 0;) {
        uint64_t id = 0;
        dwarf_cu_info(next, NULL, NULL, NULL, NULL, &id, NULL, NULL);
        if (id == wanted_id && type != DW_UT_type && type != DW_UT_split_type)
            return true;
    }
    return false;
}

struct split_unit *split_file_read(struct split_file *file, uint64_t id, struct cursor addresses)
{
    struct split_unit *unit = g_new0(struct split_unit, 1);
    struct dwarf_sections *sections = &unit->sections;
    bool was_read = split_file_is_package(file)
                        ? read_shares(file, id, sections) && gather_strings(file, sections)
                        : read_whole(file, sections);
    for (size_t i = 0; i < DWARF_SECTION_COUNT; i++)
        unit->size_bytes += sections->of[i].left;
    sections->of[DWARF_ADDR] = addresses;
    if (was_read && file_is_unchanged(file))
        unit->image = dwarf_image_open(sections, ".dwo");
    if (unit->image && unit_find_die(unit, id))
        return unit;
    split_unit_free(unit);
    return NULL;
}

void split_unit_free(struct split_unit *unit)
{
    if (!unit)
        return;
    dwarf_image_close(unit->image);
    for (size_t i = 0; i < DWARF_SECTION_COUNT; i++)
        if (i != DWARF_ADDR)
            g_free((void *)unit->sections.of[i].at);
    g_free(unit);
}
