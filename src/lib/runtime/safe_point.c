/* Runs in signal handlers and wrappers. */
#include "lib/runtime/safe_point.h"

#include "lib/core/own_stack.h"
#include "lib/core/registry.h"
#include "lib/core/stacks.h"
#include "lib/core/status.h"
#include "lib/probes/cpu/sampler.h"
#include "lib/runtime/runtime.h"
#include "lib/runtime/service.h"

static bool stack_is_outside_handlers(struct live_thread *thread)
{
    struct stack_workspace *workspace = thread != NULL ? workspace_borrow(thread) : NULL;
    if (workspace == NULL)
        return false;
    struct unwind_trace trace = {.frames = workspace->walked, .capacity = STACK_MAX_FRAMES};
    unwind_from_here(&thread->bounds, &trace);
    workspace_return(workspace);
    return trace.end == STACK_COMPLETE && !trace.may_cross_signal;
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

static void work_do(void *point)
{
    checks_make(atomic_load(&recorder.region->supervision.checks));
    runtime_serve_here(*(enum safe_point *)point == SAFE_POINT_WAIT &&
                       stack_is_outside_handlers(thread_current()));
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
    own_stack_call(work_do, &point);
}
