/* Runs in signal handlers and wrappers. */
#include "lib/runtime/safe_point.h"

#include "lib/core/registry.h"
#include "lib/core/stacks.h"
#include "lib/core/status.h"
#include "lib/probes/cpu/sampler.h"
#include "lib/runtime/runtime.h"
#include "lib/runtime/service.h"

#include <errno.h>

enum {
    PROBE_STEP_BYTES = 4096
};

enum stack_use {
    STACK_UNFIT,
    STACK_ROOMY,
    STACK_ROOMY_AND_PLAIN, /* with no signal frame */
};

/* A fiber's stack may have no guard page, so only the thread's own can be measured. */
static enum stack_use stack_examine(struct live_thread *thread)
{
    struct stack_workspace *workspace = thread != NULL ? workspace_borrow(thread) : NULL;
    if (workspace == NULL)
        return STACK_UNFIT;
    struct unwind_trace trace = {.frames = workspace->walked, .capacity = STACK_MAX_FRAMES};
    unwind_from_here(&thread->bounds, &trace);
    workspace_return(workspace);

    uintptr_t sp = (uintptr_t)__builtin_frame_address(0);
    if (sp < thread->bounds.low || sp >= thread->bounds.high)
        return STACK_UNFIT;
    for (size_t depth = 0; depth <= SAFE_POINT_STACK_BYTES; depth += PROBE_STEP_BYTES)
        if (!page_is_readable((sp - depth) & -(uintptr_t)PROBE_STEP_BYTES))
            return STACK_UNFIT;
    return trace.end == STACK_COMPLETE && !trace.may_cross_signal ? STACK_ROOMY_AND_PLAIN
                                                                  : STACK_ROOMY;
}

static _Atomic uint32_t checks_done;

static void checks_make(uint32_t wanted)
{
    if (atomic_exchange(&checks_done, wanted) == wanted)
        return;
    sampler_check_handler();
    service_name_modules();
    status_update();
}

void safe_point_pass(enum safe_point point)
{
    const struct region_header *region = recorder.region;
    if (service_is_running() || lock_is_any_held())
        return;
    uint32_t checks = atomic_load(&region->supervision.checks);
    bool has_work =
        checks != atomic_load(&checks_done) || mailbox_has_request(region->mailbox.state);
    bool wants_thread = point == SAFE_POINT_WAIT && runtime_awaits_thread();
    if (LIKELY(!has_work && !wants_thread) || !registry_owns_region())
        return;

    int saved_errno = errno;
    enum stack_use stack =
        point == SAFE_POINT_SAMPLE ? STACK_ROOMY : stack_examine(thread_current());
    if (stack != STACK_UNFIT) {
        checks_make(checks);
        runtime_serve_here(point == SAFE_POINT_WAIT && stack == STACK_ROOMY_AND_PLAIN);
    }
    errno = saved_errno;
}
