/* A private ELF image with a file's symbol table and the DWARF that names code, all uncompressed.
 *
 * Any version of libdw can read it, and nothing that happens to the file later can change it. It
 * has all of the file's section headers, at the same indexes; sections that were left out are
 * SHT_NOBITS.
 */
#pragma once

#include <gelf.h>

#include "tool/symbols/spill.h"
#include "tool/symbols/unread.h"

struct debug_copy {
    Elf *elf; /* NULL if no copy could be made */
    struct spill *spill;
};

/* A section that cannot be read is left out, with a reason in `unread`. */
struct debug_copy debug_copy_make(Elf *elf, int fd, struct unread *unread);
void debug_copy_clear(struct debug_copy *copy);
