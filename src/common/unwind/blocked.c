#include "common/unwind/blocked.h"

#include "common/unwind/walk.h"

static bool window_move(struct memory *memory, uintptr_t address)
{
    struct blocked_walker *walker = (struct blocked_walker *)memory;
    /* A frame's slots are read in any order, and all lie close below its return address. */
    uintptr_t start = address - RED_ZONE_BYTES;
    size_t size_bytes = kernel_copy(walker->window, start, sizeof walker->window);
    if (size_bytes == 0)
        size_bytes = kernel_copy(walker->window, start = address, sizeof walker->window);
    memory_show(memory, start, walker->window, size_bytes);
    return memory_shows(memory, address);
}

/* The kernel does not give the frame pointer. Unless a callee has saved it, the walk stops at the
 * first function that needs it, and goes on from there once it is found. */
static void walk_resume(struct blocked_walker *walker, struct registers *registers,
                        struct unwind_trace *trace)
{
    size_t done = trace->count - 1;
    registers->fp =
        frame_finder_find(&walker->finder, trace->frames[done].frame, registers, &walker->memory);
    if (registers->fp == 0)
        return;
    struct unwind_trace rest = {.frames = trace->frames + done, .capacity = trace->capacity - done};
    walk_stack(registers, &walker->memory, &rest);
    trace->count = done + rest.count;
    trace->end = rest.end;
}

void unwind_blocked(struct blocked_walker *walker, uintptr_t pc, uintptr_t sp,
                    struct unwind_trace *trace)
{
    struct registers registers = {.pc = pc, .sp = sp};
    walker->memory = (struct memory){.sp = sp, .move = window_move, .images = &walker->image};
    window_move(&walker->memory, sp);
    walk_stack(&registers, &walker->memory, trace);
    if (trace->end == STACK_NO_RULE && registers.fp == 0 && trace->count > 0)
        walk_resume(walker, &registers, trace);
    image_copy_trim(&walker->image);
}
