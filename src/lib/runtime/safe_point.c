/* Runs in signal handlers and wrappers. */
#include "lib/runtime/safe_point.h"

#include "lib/core/own_stack.h"
#include "lib/core/registry.h"
#include "lib/core/stacks.h"
#include "lib/probes/heap_sources.h"
#include "lib/runtime/host.h"
#include "lib/runtime/runtime.h"
#include "lib/runtime/service.h"
#include "lib/runtime/upkeep.h"

#include <gnu/libc-version.h>
#include <sys/auxv.h>

enum {
    START_FRAMES = 3 /* _start and the two of libc's that call main() */
};

static uint32_t module_at(uintptr_t address)
{
    frame_t frame;
    unwind_addresses_frames(&(void *){(void *)(address + 1)}, 1, &frame);
    return frame_module(frame);
}

/* Whether the sample stopped the main thread in the program's own code, with nothing of libc's, the
 * loader's or Tacho's in progress. A handler of the program's shows as a frame of libc or the vDSO.
 */
static bool sample_is_outside_libc(const struct unwind_trace *trace)
{
    const uint32_t own = module_at((uintptr_t)safe_point_pass);
    const uint32_t libc = module_at((uintptr_t)gnu_get_libc_version());
    const uint32_t loader = module_at(getauxval(AT_BASE));
    const uint32_t vdso = module_at(getauxval(AT_SYSINFO_EHDR));
    size_t trampoline = 0;
    while (trampoline < trace->count && frame_module(trace->frames[trampoline].frame) == own)
        trampoline++;
    for (size_t i = trampoline + 1; i + START_FRAMES < trace->count; i++) {
        uint32_t module = frame_module(trace->frames[i].frame);
        if (module == own || module == libc || module == loader || module == vdso)
            return false;
    }
    return trampoline + 1 + START_FRAMES < trace->count;
}

static bool point_allows_thread(enum safe_point point)
{
    struct live_thread *thread = thread_current();
    struct stack_workspace *workspace = thread != NULL ? workspace_borrow(thread) : NULL;
    if (workspace == NULL)
        return false;
    struct unwind_trace trace = {.frames = workspace->walked, .capacity = STACK_MAX_FRAMES};
    unwind_from_here(&thread->bounds, &trace);
    bool is_allowed =
        trace.end == STACK_COMPLETE &&
        (point == SAFE_POINT_SAMPLE ? thread->is_main && sample_is_outside_libc(&trace)
                                    : !trace.may_cross_signal);
    workspace_return(workspace);
    return is_allowed;
}

/* pthread_create allocates, and any code but a sleep may be inside an allocator that is not libc's.
 */
static bool point_may_allow_thread(enum safe_point point)
{
    return point == SAFE_POINT_WAIT || (point != SAFE_POINT_CALL && host_uses_libc_allocator());
}

/* To connect to the program's allocator takes what starting a thread does. */
static bool work_awaits_point(void)
{
    return runtime_awaits_thread() || heap_awaits_allocation();
}

static void work_do(void *pointer)
{
    enum safe_point point = *(enum safe_point *)pointer;
    bool may_want_thread =
        work_awaits_point() || mailbox_has_request(recorder.region->mailbox.state);
    runtime_serve_here(may_want_thread && point_may_allow_thread(point) &&
                       point_allows_thread(point));
}

void safe_point_pass(enum safe_point point)
{
    struct region_header *region = recorder.region;
    if (lock_is_any_held() || !registry_is_current())
        return;
    bool was_summoned = recorder_is_summoned() && atomic_exchange(&region->is_summoned, false);
    if (service_is_running()) {
        if (was_summoned)
            service_unpark();
        return;
    }
    atomic_store_explicit(&region->alive_ticks, recorder_now(), memory_order_relaxed);
    bool has_work = mailbox_has_request(region->mailbox.state) || upkeep_is_due() ||
                    (point_may_allow_thread(point) && work_awaits_point());
    if (UNLIKELY(has_work) && registry_owns_region())
        own_stack_call(work_do, &point);
}
