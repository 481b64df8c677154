/* Recovers the frame pointer of a function that keeps one, from its stack pointer. */
#pragma once

#include "common/format/frame.h"
#include "common/unwind/registers.h"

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

/* `frame` is that of the registers' pc. Returns 0 if nothing on the stack fits. */
uintptr_t frame_finder_find(struct frame_finder *finder, frame_t frame,
                            const struct registers *registers, struct memory *memory);
