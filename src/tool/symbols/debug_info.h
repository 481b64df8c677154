/* What DWARF says about an address: its function, the calls inlined there, files and lines. */
#pragma once

#include "tool/symbols/elf_file.h"
#include "tool/symbols/resolver.h"
#include "tool/symbols/symbol_table.h"
#include "tool/symbols/unread.h"

struct debug_info;

/* NULL if `file` is NULL or has no usable DWARF. Split DWARF is looked for around `file` and
 * `module_path`. The other arguments must outlive the result. */
struct debug_info *debug_info_open(struct elf_file *file, const char *module_path,
                                   const struct symbol_table *symbols, GStringChunk *strings,
                                   struct unread *unread);
void debug_info_close(struct debug_info *info);

/* Fills in what is known. `out` comes with one empty level, whose function may stay NULL. */
void debug_info_resolve(struct debug_info *info, uint64_t address, struct resolved_address *out);

/* The MD5 of a source file, by the unit that holds the address; or NULL. Copy it at once. */
const uint8_t *debug_info_checksum(struct debug_info *info, uint64_t address, const char *path);
