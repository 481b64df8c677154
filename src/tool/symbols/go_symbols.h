/* Names, lines and inlined calls from the table that the Go runtime keeps for its own tracebacks,
 * which stripping leaves. For Go 1.18 and later. Safe on any bytes. */
#pragma once

#include "tool/symbols/elf_file.h"
#include "tool/symbols/resolver.h"

#include <glib.h>

struct go_symbols;

/* NULL if there is no such table. `elf` may be NULL, and must outlive the result. Free it with
 * g_free(). */
struct go_symbols *go_symbols_open(Elf *elf);

/* The address that the table counts from, or 0 if it is not known. */
uint64_t go_text_start(Elf *elf);

/* False, with `out` untouched, outside Go code. */
bool go_symbols_resolve(const struct go_symbols *go, uint64_t address, GStringChunk *strings,
                        struct resolved_address *out);
