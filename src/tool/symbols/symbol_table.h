/* The functions and globals in a module's ELF symbol tables, each under its best-known name. */
#pragma once

#include <gelf.h>

#include "tool/symbols/ranges.h"

struct symbol_table {
    GArray *functions; /* ranges whose values are symbols, which belong to the ELF files */
    struct overloads *overloads;
    GHashTable *aliases; /* an internal symbol, such as __GI___libc_read, to the public one */
};

/* Either file may be NULL. */
void symbol_table_load(struct symbol_table *table, Elf *binary, Elf *debug);
void symbol_table_clear(struct symbol_table *table);

/* The name to show for a symbol, or for a name from DWARF. The caller frees it. */
char *symbol_table_name(const struct symbol_table *table, const char *symbol);

/* Names the stubs through which a module calls functions of other modules. */

/* Sealed ranges whose values are the symbols that the stubs jump to. `elf` may be NULL. */
GArray *plt_read_stubs(Elf *elf, const struct symbol_table *symbols);

/* Where functions start and end according to .eh_frame, which stripping leaves in place. */

/* Sealed ranges without values. `elf` may be NULL. */
GArray *function_bounds_read(Elf *elf);
