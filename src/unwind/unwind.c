/* Starts walks of the calling thread's stack. Runs in signal handlers. */
#include "unwind/unwind.h"

#include "unwind/live_memory.h"
#include "unwind/lookup.h"
#include "unwind/module_ids.h"
#include "unwind/walk.h"

void unwind_init(unwind_module_namer *namer)
{
    image_init();
    module_ids_init(namer);
    lookup_init();
    live_memory_init();
}

static void walk_live(struct registers *registers, struct unwind_bounds *bounds,
                      struct unwind_trace *trace)
{
    struct live_memory live;
    live_memory_open(&live, bounds, registers->sp);
    walk_stack(registers, &live.memory, trace);
}

void unwind_from_context(const ucontext_t *context, struct unwind_bounds *bounds,
                         struct unwind_trace *trace)
{
    uintptr_t saved = (uintptr_t)&context->uc_mcontext;
    struct registers registers = {
        .pc = *(const uintptr_t *)(saved + ARCH_CONTEXT_PC),
        .sp = *(const uintptr_t *)(saved + arch_context_offset(ARCH_SP)),
        .fp = *(const uintptr_t *)(saved + arch_context_offset(ARCH_FP)),
        .base = *(const uintptr_t *)(saved + arch_context_offset(ARCH_BASE)),
        .context = saved,
    };
    walk_live(&registers, bounds, trace);
}

__attribute__((noinline)) void unwind_from_here(struct unwind_bounds *bounds,
                                                struct unwind_trace *trace)
{
    /* Asking for the frame's address gives this function a frame record, with the caller's fp. */
    struct registers registers = {
        .pc = arch_code_address((uintptr_t)__builtin_return_address(0)) - 1,
        .sp = (uintptr_t)__builtin_dwarf_cfa(),
        .fp = *(const uintptr_t *)__builtin_frame_address(0),
    };
    walk_live(&registers, bounds, trace);
}
