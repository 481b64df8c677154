#include "lib/core/stacks.h"

#include "lib/core/catalogue.h"
#include "lib/core/interpreted.h"
#include "lib/core/sparse.h"

#include <sys/param.h>

enum {
    WORKSPACE_COUNT = 32
};

static struct {
    _Alignas(64) _Atomic bool is_borrowed;
} claims[WORKSPACE_COUNT];

static struct stack_workspace workspaces[WORKSPACE_COUNT] SPARSE;

/* A bit for each that the thread has. */
static THREAD_LOCAL volatile uint32_t borrowed;

static _Atomic uint32_t depth_limit = STACK_MAX_FRAMES;

void stacks_configure(const struct settings *settings)
{
    /* A forked child would pay a page fault for the store. */
    if (stack_depth_limit() != settings->stack_depth)
        atomic_store_explicit(&depth_limit, settings->stack_depth, memory_order_relaxed);
}

uint32_t stack_depth_limit(void)
{
    return atomic_load_explicit(&depth_limit, memory_order_relaxed);
}

struct stack_workspace *workspace_borrow(const struct live_thread *thread)
{
    for (uint32_t i = 0; i < WORKSPACE_COUNT; i++) {
        uint32_t index = (thread->slot->index + i) % WORKSPACE_COUNT;
        /* Pairs with the release in workspace_return(). */
        if (!atomic_exchange_explicit(&claims[index].is_borrowed, true, memory_order_acquire)) {
            borrowed |= 1U << index;
            return &workspaces[index];
        }
    }
    return NULL;
}

void workspace_return(struct stack_workspace *workspace)
{
    borrowed &= ~(1U << (workspace - workspaces));
    atomic_store_explicit(&claims[workspace - workspaces].is_borrowed, false, memory_order_release);
}

bool workspace_is_any_borrowed(void)
{
    return borrowed != 0;
}

void workspaces_return_borrowed(void)
{
    while (borrowed != 0)
        workspace_return(&workspaces[__builtin_ctz(borrowed)]);
}

void workspaces_reset(void)
{
    for (int i = 0; i < WORKSPACE_COUNT; i++)
        workspace_return(&workspaces[i]);
}

/* A zone goes under the function that opened it: after the frames that are higher on the stack. */
void stack_merge(struct stack_workspace *workspace, const struct unwind_trace *trace,
                 const struct open_zone *zones, uint32_t depth)
{
    frame_t *out = workspace->frames;
    size_t left = MIN(trace->count, stack_depth_limit());
    workspace->end = left < trace->count ? STACK_TOO_DEEP : trace->end;

    for (uint32_t i = 0; i < depth; i++) {
        uintptr_t sp = atomic_load_explicit(&zones[i].sp, memory_order_relaxed);
        while (left > 0 && trace->frames[left - 1].cfa > sp)
            *out++ = trace->frames[--left].frame;
        *out++ = frame_make(FRAME_MODULE_ZONE,
                            atomic_load_explicit(&zones[i].site, memory_order_relaxed));
    }
    while (left > 0)
        *out++ = trace->frames[--left].frame;

    workspace->count = (size_t)(out - workspace->frames);
}

static struct unwind_trace trace_make(struct stack_workspace *workspace, uint32_t zone_count)
{
    return (struct unwind_trace){
        .frames = workspace->walked,
        .capacity = stack_walk_frames(stack_depth_limit(), STACK_MAX_FRAMES - zone_count)};
}

void stack_capture_interrupted(struct stack_workspace *workspace, struct live_thread *thread,
                               const ucontext_t *context)
{
    uint32_t depth = atomic_load_explicit(&thread->zones->depth, memory_order_acquire);
    struct unwind_trace trace = trace_make(workspace, depth);
    unwind_from_context(context, &thread->bounds, &trace);
    interpreted_weave_own(&trace, thread, context_sp(context));
    stack_merge(workspace, &trace, thread->zones->zones, depth);
}

struct stack_workspace *stack_capture_here(struct live_thread *thread, tacho_stack_mode mode,
                                           uintptr_t caller_sp)
{
    _Static_assert(WORKSPACE_COUNT == 32, "the notice states the limit");
    struct stack_workspace *workspace = workspace_borrow(thread);
    if (workspace == NULL) {
        catalogue_notice("Some markers lack their stack, because more than 32 threads were "
                         "capturing one at once.");
        return NULL;
    }
    uint32_t depth = atomic_load_explicit(&thread->zones->depth, memory_order_relaxed);
    struct unwind_trace trace = trace_make(workspace, depth);
    if (mode != TACHO_STACK_LABELS)
        unwind_from_here(&thread->bounds, &trace);
    caller_sp = unwind_program_sp(caller_sp);
    for (; trace.count > 0 && trace.frames->cfa <= caller_sp; trace.count--, trace.capacity--)
        trace.frames++;
    if (mode != TACHO_STACK_LABELS)
        interpreted_weave_own(&trace, thread, caller_sp);
    stack_merge(workspace, &trace, thread->zones->zones, depth);
    return workspace;
}

struct encoded_stack stack_encode(struct stack_workspace *workspace)
{
    uint8_t *start = workspace->record;
    uint8_t *end = encode_stack(start, workspace->frames, 0, workspace->count, workspace->end);
    return (struct encoded_stack){.bytes = start, .size_bytes = (size_t)(end - start)};
}
