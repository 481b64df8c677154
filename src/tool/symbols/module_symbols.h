/* Everything that is known about the code of one module. */
#pragma once

#include "tool/symbols/resolver.h"

#include <glib.h>

struct module_symbols;

/* Takes over `held_fd`, which may be -1, and keeps no descriptor. Names go into `strings`. */
struct module_symbols *module_symbols_load(const struct module_identity *identity, int held_fd,
                                           GStringChunk *strings);
void module_symbols_free(struct module_symbols *module);

/* As resolver.resolve(). */
bool module_symbols_resolve(struct module_symbols *module, uint64_t address,
                            struct resolved_address *out);
