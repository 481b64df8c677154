/* Starts walks of the calling thread's stack. Runs in signal handlers. */
#include "unwind/unwind.h"

#include "unwind/live_memory.h"
#include "unwind/lookup.h"
#include "unwind/module_ids.h"
#include "unwind/walk.h"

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
        .is_context_own = true,
    };
    walk_live(&registers, bounds, trace);
}

__attribute__((noinline)) void unwind_from_here(struct unwind_bounds *bounds,
                                                struct unwind_trace *trace)
{
    struct registers registers = REGISTERS_OF_CALLER;
    walk_live(&registers, bounds, trace);
}
