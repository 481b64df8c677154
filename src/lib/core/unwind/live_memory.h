/* The calling thread's view of its own process, which never faults. Safe in a signal handler. */
#pragma once

#include "common/unwind/registers.h"

/* The part of one thread's stack that is known to be mapped. Start it zeroed; walks on that thread
 * fill it in. */
struct unwind_bounds {
    uintptr_t low;
    uintptr_t high;
    uintptr_t foreign; /* an unreadable page below the stack: all under it is another stack's */
};

struct live_memory {
    struct memory memory;
    struct unwind_bounds *bounds;
    long tid;          /* 0 until the kernel is needed */
    uint8_t copy[512]; /* some eight frames for each system call, and little of a small stack */
};

void live_memory_init(void);

/* Prepares to walk the stack at `sp`. */
void live_memory_open(struct live_memory *live, struct address_space *space,
                      struct unwind_bounds *bounds, uintptr_t sp);

bool page_is_readable(uintptr_t page);
