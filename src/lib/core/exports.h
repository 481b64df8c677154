/* Finds what the loaded modules export, as dlsym() would. That takes the loader's lock, clears the
 * program's dlerror(), may allocate, and needs a few KiB of stack; this does none of it.
 *
 * Of a name with several versions it finds the default one.
 */
#pragma once

#include <link.h>

#pragma GCC visibility push(hidden)

/* NULL if no module holds the address. */
const struct link_map *module_of(const void *address);

/* The next definition after the module that holds `address`, up to libc's, or NULL. It passes over
 * this copy of Tacho. Safe in a signal handler, after vfork, and before any constructor. */
void *export_find_next(const void *address, const char *name);

/* NULL if this module does not define the name. */
void *export_find_in(const struct link_map *module, const char *name);

/* The first module that defines the name, or NULL. Only for a constructor, during which no module
 * is unloaded. */
const struct link_map *export_find_module(const char *name);

#pragma GCC visibility pop
