/* Counts the anonymous memory that the program maps itself, exactly, in whole pages.
 *
 * A page counts while it has any access right, for the stack that gave it one: mmap, mremap or
 * mprotect. libc's own mappings, for malloc and for threads' stacks, never come here.
 */
#pragma once

#include <link.h>

enum {
    HEAP_MAX_ALLOCATORS = 6
};

/* Rebinds (lib/core/rebind.h) mmap and its kin. `counted`, which ends with NULL, lists the
 * modules whose mappings are counted already, as blocks. */
void heap_mappings_rebind(const struct link_map *libc, const struct link_map *const *counted);
