/* Stacks as run-time addresses, for callers that keep them in their own memory. Safe in a signal
 * handler, and before unwind_init(). */
#pragma once

#include "common/unwind/unwind.h"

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

/* Turns such pcs into frames, outermost first. Their libraries must stay loaded meanwhile. */
void unwind_addresses_frames(void *const *pcs, size_t count, frame_t *frames);
