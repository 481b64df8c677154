/* Where the code of a DWARF entry lies. */
#pragma once

#include "tool/symbols/dwarf_sections.h"

/* What a unit's entries refer to. A split unit has part of it from its skeleton. */
struct address_tables {
    struct cursor entries;   /* the section that holds the entries */
    struct cursor addresses; /* those that are given by number */
    struct cursor lists;     /* the section of range lists */
    uint64_t list_offsets;   /* where in it the offsets are of lists that are given by number */
    uint64_t base_address;
    uint16_t version;
    uint8_t address_bytes;
    uint8_t offset_bytes;
};

struct address_tables address_tables_of_unit(Dwarf_Die *unit,
                                             const struct dwarf_sections *sections);
struct address_tables address_tables_of_split(Dwarf_Die *skeleton,
                                              const struct dwarf_sections *sections,
                                              const struct dwarf_sections *split_sections);

/* Calls `take` for each range. Its end is exclusive, and in a damaged file may precede its start.
 */
void code_ranges_read(Dwarf_Die *die, const struct address_tables *tables,
                      void (*take)(void *state, uint64_t start, uint64_t end), void *state);

/* The value of an attribute that is an offset, a number or an address as it is stored; else 0. */
uint64_t dwarf_raw_value(Dwarf_Die *die, unsigned name, const struct address_tables *tables);
