/* Stacks as run-time addresses, for callers that keep them in their own memory. Safe in a signal
 * handler, and before unwind_init(). */
#pragma once

#include "unwind/unwind.h"

/* A pc is a return address, except in a frame that a signal interrupted. */
struct unwind_addresses {
    void **pcs;
    void **sps;
    size_t capacity;
    size_t count;
};

/* Appends the calling thread's frames, innermost first, from the one whose pc is `first_pc`. */
void unwind_addresses_append(struct unwind_addresses *addresses, const void *first_pc,
                             struct unwind_bounds *bounds);

/* The frame of the call that returns to `pc`. Its library must stay loaded meanwhile. */
frame_t unwind_address_frame(const void *pc);
