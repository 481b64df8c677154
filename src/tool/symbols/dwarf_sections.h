/* The DWARF sections of a file as bytes, and libdw over bytes that are in no file. */
#pragma once

#include "common/format/cursor.h"

#include <elfutils/libdw.h>

enum dwarf_section {
    DWARF_INFO,
    DWARF_TYPES,
    DWARF_ABBREV,
    DWARF_STR,
    DWARF_STR_OFFSETS,
    DWARF_ADDR,
    DWARF_RANGES,
    DWARF_RNGLISTS,
    DWARF_LINE,
    DWARF_LINE_STR,
    DWARF_SECTION_COUNT
};

/* A section that is not there is empty. */
struct dwarf_sections {
    struct cursor of[DWARF_SECTION_COUNT];
};

/* Which section has this name, or DWARF_SECTION_COUNT. `suffix` is "" or ".dwo". */
enum dwarf_section dwarf_section_named(const char *name, const char *suffix);

/* `elf` is from elf_file_debug_sections(), and may be NULL. The bytes last as long as it. */
struct dwarf_sections dwarf_sections_read(Elf *elf);

/* libdw reads past a string section that does not end in a NUL. */
bool dwarf_strings_are_terminated(const struct dwarf_sections *sections);

/* NULL if the sections are unusable. Their bytes must outlive the result. */
Dwarf *dwarf_image_open(const struct dwarf_sections *sections, const char *suffix);
void dwarf_image_close(Dwarf *image); /* accepts NULL */

/* A little-endian number of at most 8 bytes. */
static inline uint64_t cursor_fixed(struct cursor *cursor, size_t size_bytes)
{
    uint64_t value = 0;
    if (size_bytes > sizeof value)
        cursor_fail(cursor);
    else
        cursor_copy(cursor, &value, size_bytes);
    return value;
}

/* The rest of `section`; failed if the offset is outside it. */
static inline struct cursor cursor_from(struct cursor section, uint64_t offset)
{
    cursor_take(&section, offset);
    return section;
}

/* Takes a unit or table that starts with its length, which also tells the size of its offsets. */
struct cursor dwarf_take_unit(struct cursor *section, uint8_t *offset_bytes);
