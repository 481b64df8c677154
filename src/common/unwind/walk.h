/* Walks a stack by .eh_frame rules, from any registers and in any address space. Needs no frame
 * pointers. Takes no lock and allocates nothing, so it is as safe in a signal handler as the memory
 * and the space that it is given.
 */
#pragma once

#include "common/unwind/address_space.h"
#include "common/unwind/registers.h"

struct unwind_frame {
    frame_t frame;
    uintptr_t cfa; /* the stack pointer before the call into this frame; UINTPTR_MAX if unknown */
};

/* The result of a walk, innermost frame first. The caller sets `frames` and `capacity`. */
struct unwind_trace {
    struct unwind_frame *frames;
    size_t capacity;
    size_t count;
    enum stack_end end;
    bool may_cross_signal; /* false if no frame is that of a signal */
};

/* Overwrites `registers`. */
void walk_stack(struct registers *registers, struct memory *memory, struct unwind_trace *trace);
