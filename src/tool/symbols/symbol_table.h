/* The functions and globals in a module's ELF symbol tables, each under its best-known name. */
#pragma once

#include "tool/symbols/elf_file.h"
#include "tool/symbols/ranges.h"

struct symbol_table {
    GArray *functions;         /* ranges whose values are symbols, which belong to the ELF files */
    GArray *indirect;          /* likewise, for the first byte of the resolver of each ifunc */
    struct elf_file *embedded; /* the MiniDebugInfo, or NULL */
    struct overloads *overloads;
    GHashTable *aliases; /* an internal symbol, such as __GI___libc_read, to the public one */
};

/* Either file may be NULL. */
void symbol_table_load(struct symbol_table *table, struct elf_file *binary, struct elf_file *debug,
                       struct unread *unread);
void symbol_table_clear(struct symbol_table *table);

/* The name to show for a symbol, or for a name from DWARF. The caller frees it. */
char *symbol_table_name(const struct symbol_table *table, const char *symbol);

/* The symbol of the indirect function whose resolver starts at an address, or NULL. */
char *symbol_table_indirect(const struct symbol_table *table, uint64_t resolver);
