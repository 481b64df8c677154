/* Walks the stack of another thread, which is blocked in the kernel. Not for a signal handler.
 *
 * The thread may wake meanwhile. That is safe, but the caller must then discard the result.
 */
#pragma once

#include "common/unwind/frame_finder.h"
#include "common/unwind/image_copy.h"
#include "common/unwind/memory.h"
#include "common/unwind/unwind.h"

/* Start it zeroed. It serves one walk at a time. */
struct blocked_walker {
    struct memory memory;
    struct image_copy image;
    struct frame_finder finder;
    uint8_t window[4096];
};

/* `pc` is inside the instruction that blocked. */
void unwind_blocked(struct blocked_walker *walker, uintptr_t pc, uintptr_t sp,
                    struct unwind_trace *trace);
