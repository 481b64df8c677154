/* Counts the calls that reach an allocator without passing the wrappers of malloc: its own
 * operator new and mi_malloc(), or libc's malloc from a plugin that was loaded with RTLD_DEEPBIND.
 */
#pragma once

#include <link.h>

/* Rebinds (lib/core/rebind.h) whichever of malloc and its kin the module has. */
void heap_entries_rebind_standard(const struct link_map *module);

/* The same for the other entry points of mimalloc, tcmalloc and tbbmalloc. Not for libc, whose
 * strdup() and reallocarray() call the program's malloc. */
void heap_entries_rebind_own(const struct link_map *module);

/* Leaves a notice now, or when the program later loads a library into a namespace of its own. */
void heap_entries_watch_namespaces(const struct link_map *libc);
