/* Walks the stack of a blocked thread, of which the kernel gives only the pc and the stack pointer.
 * Recovers the frame pointer where a function needs it. Not for a signal handler.
 */
#pragma once

#include "common/unwind/walk.h"

enum {
    FRAME_FINDER_SHAPES = 128
};

struct frame_shape {
    frame_t frame;
    uint32_t pc_offset;   /* in its function */
    uint32_t fixed_bytes; /* from the stack pointer to the frame pointer, by the prologue */
};

/* Start it zeroed. */
struct frame_finder {
    struct frame_shape shapes[FRAME_FINDER_SHAPES];
};

/* `pc` is inside the instruction that blocked. */
void walk_without_fp(struct frame_finder *finder, uintptr_t pc, uintptr_t sp, struct memory *memory,
                     struct unwind_trace *trace);
