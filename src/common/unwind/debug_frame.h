/* Searches a .debug_frame section, which is all that code built with -g and
 * -fno-asynchronous-unwind-tables has. It is not loaded with the code and has no index, so its
 * owner reads it from a file and has one made here. Safe in a signal handler, and on any bytes.
 */
#pragma once

#include "common/unwind/eh_frame.h"

enum {
    DEBUG_FRAME_MAX_BYTES = 256 << 20
};

struct debug_frame_entry {
    uint64_t start; /* an ELF address */
    uint32_t code_bytes;
    uint32_t offset; /* of the FDE in the section */
};

struct debug_frame {
    struct dwarf_cursor section;
    struct debug_frame_entry *entries; /* by start */
    size_t count;
};

/* How many entries a section can have: an FDE takes at least 24 bytes. */
static inline size_t debug_frame_capacity(size_t section_bytes)
{
    return section_bytes / 24;
}

/* Fills `entries`, which has that capacity, and sets `count`. */
void debug_frame_index(struct debug_frame *table);

/* Finds the FDE of a run-time address, in a module that is loaded with this bias. */
bool debug_frame_find(const struct debug_frame *table, uintptr_t bias, uintptr_t pc,
                      struct eh_function *function);
