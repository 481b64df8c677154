/* Starts walks of the calling thread's stack. Runs in signal handlers. */
#include "common/unwind/unwind.h"

#include "common/unwind/live_memory.h"
#include "common/unwind/lookup.h"
#include "common/unwind/module_ids.h"
#include "common/unwind/step.h"
#include "common/unwind/walk.h"

#include <stdatomic.h>

/* Callers that race each write the same values, so none has to wait. */
void unwind_prepare(void)
{
    static _Atomic bool is_prepared;
    if (atomic_load_explicit(&is_prepared, memory_order_acquire))
        return;
    image_init();
    lookup_init();
    live_memory_init();
    atomic_store_explicit(&is_prepared, true, memory_order_release);
}

void unwind_init(unwind_module_namer *namer)
{
    unwind_prepare();
    module_ids_init(namer);
}

static void walk_live(struct registers *registers, struct unwind_bounds *bounds,
                      struct unwind_trace *trace)
{
    struct live_memory live;
    live_memory_open(&live, bounds, registers->sp);
    walk_stack(registers, &live.memory, trace);
}

struct unwind_cursor unwind_cursor_at(const ucontext_t *context, struct unwind_bounds *bounds)
{
    struct registers registers = {
        .pc = context_register(context, ARCH_CONTEXT_PC),
        .sp = context_sp(context),
        .fp = context_register(context, arch_context_offset(ARCH_FP)),
        .base = context_register(context, arch_context_offset(ARCH_BASE)),
        .context = (uintptr_t)&context->uc_mcontext,
        .is_context_own = true,
    };
    return (struct unwind_cursor){registers, bounds};
}

void unwind_continue(struct unwind_cursor *cursor, struct unwind_trace *trace)
{
    walk_live(&cursor->registers, cursor->bounds, trace);
}

bool unwind_leave_bad_call(struct unwind_cursor *cursor)
{
    struct live_memory live;
    live_memory_open(&live, cursor->bounds, cursor->registers.sp);
    return step_from_stub(&cursor->registers, &live.memory);
}

void unwind_from_context(const ucontext_t *context, struct unwind_bounds *bounds,
                         struct unwind_trace *trace)
{
    struct unwind_cursor cursor = unwind_cursor_at(context, bounds);
    walk_live(&cursor.registers, bounds, trace);
}

__attribute__((noinline)) void unwind_from_here(struct unwind_bounds *bounds,
                                                struct unwind_trace *trace)
{
    struct registers registers = REGISTERS_OF_CALLER;
    walk_live(&registers, bounds, trace);
}

bool unwind_frame_is_in(frame_t frame, uintptr_t function)
{
    struct elf_image image;
    struct eh_function found;
    return image_find(function, &image) && module_ids_find(&image) == frame_module(frame) &&
           image_function(&image, image.map->l_addr + frame_address(frame), &found) &&
           found.start == function;
}
