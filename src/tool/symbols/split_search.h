/* Finds the split DWARF of a module's skeleton units. What is returned is of the right build. */
#pragma once

#include "tool/symbols/code_ranges.h"
#include "tool/symbols/elf_file.h"
#include "tool/symbols/line_table.h"
#include "tool/symbols/split_file.h"
#include "tool/symbols/symbol_table.h"

struct split_search;

/* `file` holds the skeletons: it is the module itself or its debug file. `symbols` and `unread`
 * must outlive the result. */
struct split_search *split_search_new(const char *module_path, const struct elf_file *file,
                                      const struct symbol_table *symbols, struct unread *unread);
void split_search_free(struct split_search *search);

struct skeleton {
    Dwarf_Die *die;
    const struct dwarf_sections *sections;
    struct line_table *lines; /* may be NULL */
};

bool unit_is_skeleton(Dwarf_Die *unit);

/* NULL, with a reason in `unread`, if it is not found. */
struct split_unit *split_search_find(struct split_search *search, const struct skeleton *skeleton);
