/* Names the stubs through which a module calls functions of other modules. */
#pragma once

#include "tool/symbols/symbol_table.h"

/* Sealed ranges whose values are the symbols that the stubs jump to. `elf` may be NULL. */
GArray *plt_read_stubs(Elf *elf, const struct symbol_table *symbols);
