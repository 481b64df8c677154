/* The full names of functions that DWARF describes. */
#pragma once

#include "tool/symbols/dwarf_unit.h"
#include "tool/symbols/symbol_table.h"

struct dwarf_names;

/* It remembers entries by their addresses, so free it with the DWARF that they are in. */
struct dwarf_names *dwarf_names_new(const struct symbol_table *symbols, GStringChunk *strings);
void dwarf_names_free(struct dwarf_names *names);
/* Call it before part of that DWARF is freed. Names stay the same. */
void dwarf_names_forget_entries(struct dwarf_names *names);

/* The name of a function or of an inlined call, kept in `strings`; NULL if it has none. */
const char *dwarf_names_get(struct dwarf_names *names, Dwarf_Die *function);
