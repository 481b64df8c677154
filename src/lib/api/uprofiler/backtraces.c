/* Stacks in the client's memory, and their way into a tacho_stack. Runs in signal handlers. */
#include "common/unwind/addresses.h"
#include "lib/api/saved_stacks.h"

#include <sys/param.h>
#include <tacho/uprofiler.h>

_Static_assert((int)UPROFILER_MAX_FRAMES <= (int)STACK_MAX_FRAMES, "a workspace holds any of them");

void uprofiler_native_backtrace(const void *top, struct NativeStack *stack)
{
    if (stack == NULL)
        return;
    /* Giving the thread a slot takes system calls, and the sandbox calls this to report one. */
    struct live_thread *thread = thread_self;
    bool has_slot = channel_state(&thread->channels[CHANNEL_EVENTS]) != CHANNEL_CLOSED;
    struct unwind_bounds unknown = {0};

    struct unwind_addresses addresses = {stack->mPCs, stack->mSPs, UPROFILER_MAX_FRAMES,
                                         stack->mCount};
    unwind_addresses_append(&addresses, top != NULL ? top : __builtin_return_address(0),
                            has_slot ? &thread->bounds : &unknown);
    stack->mCount = addresses.count;
}

bool uprofiler_backtrace_into_buffer(struct NativeStack *stack, void *buffer)
{
    if (stack == NULL || !recorder_gate_is_open(TACHO_GATE_MARKERS_) ||
        !saved_stack_is_valid(buffer))
        return false;
    struct live_thread *thread = thread_current();
    struct stack_workspace *workspace = thread != NULL ? workspace_borrow(thread) : NULL;
    if (workspace == NULL)
        return false;

    workspace->count = MIN(stack->mCount, UPROFILER_MAX_FRAMES);
    workspace->end = workspace->count == UPROFILER_MAX_FRAMES ? STACK_TOO_DEEP : STACK_COMPLETE;
    unwind_addresses_frames(stack->mPCs, workspace->count, workspace->frames);
    bool is_saved = saved_stack_replace(buffer, thread, workspace);
    workspace_return(workspace);
    return is_saved;
}
