/* Names the stubs of the procedure linkage table, through which a module calls other modules and
 * its own indirect functions (ifuncs). */
#pragma once

#include "tool/symbols/symbol_table.h"

/* Sealed ranges whose values are the symbols that the stubs jump to. The value is NULL for the rest
 * of the table, such as the code that binds a stub on its first call. `elf` may be NULL. */
GArray *plt_read_stubs(Elf *elf, const struct symbol_table *symbols);
