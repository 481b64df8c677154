/* The functions and globals in a module's ELF symbol tables, each under its best-known name. */
#pragma once

#include "tool/symbols/ranges.h"

#include <gelf.h>

struct symbol_table {
    GArray *functions;   /* ranges whose values are symbols, which belong to the ELF files */
    GHashTable *aliases; /* an internal symbol, such as __GI___libc_read, to the public one */
};

/* Either file may be NULL. */
void symbol_table_load(struct symbol_table *table, Elf *binary, Elf *debug);
void symbol_table_clear(struct symbol_table *table);

/* The name to show for a symbol, or for a name from DWARF. The caller frees it. */
char *symbol_table_name(const struct symbol_table *table, const char *symbol);
