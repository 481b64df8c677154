/* The files and lines of one DWARF unit. */
#pragma once

#include "tool/symbols/dwarf_sections.h"

#include <glib.h>

struct line_table;

struct line_table_place {
    uint64_t offset;       /* in .debug_line */
    const char *directory; /* where the unit was compiled; may be NULL */
    uint64_t code_start;   /* no real code lies below this address */
};

/* NULL if it is damaged or of an unknown kind. The sections' bytes must outlive the result. Paths
 * are kept in `strings`. */
struct line_table *line_table_read(const struct dwarf_sections *sections,
                                   struct line_table_place place, GStringChunk *strings);
void line_table_free(struct line_table *table); /* accepts NULL */

size_t line_table_size_bytes(const struct line_table *table);

/* Every file's number is below this. */
uint64_t line_table_file_count(const struct line_table *table);
/* NULL if no file has that number. */
const char *line_table_path(struct line_table *table, uint64_t number);

/* The MD5 that the compiler gave for the file; or NULL. */
const uint8_t *line_table_checksum(struct line_table *table, const char *path);

/* Changes nothing if the table does not cover the address. */
void line_table_find(struct line_table *table, uint64_t address, const char **path, uint32_t *line);
