/* Whatever is read here may be torn, if the thread runs meanwhile. Its CPU clock then moves, and
 * the look is taken for one at a running thread. */
#include "lib/probes/offcpu/look.h"

#include <sys/param.h>

static bool has_run(const struct look *look, const struct live_thread *thread)
{
    return clock_ns(thread_cpu_clock(thread, CPU_CLOCK_EXACT)) != look->cpu_ns;
}

__attribute__((no_sanitize("thread"))) static void
place_capture(struct look *look, const struct live_thread *thread, const struct task_block *block)
{
    const struct tacho_fiber *fiber = __atomic_load_n(&thread->fiber, __ATOMIC_ACQUIRE);
    /* Not fiber_is_excluded(), which ThreadSanitizer checks: the fiber may be reused by now. */
    if (atomic_load_explicit(&fiber->is_excluded, memory_order_relaxed)) {
        memset(&look->place, 0, offsetof(struct wait_place, frames));
        look->active_ticks = 0;
        return;
    }
    const struct zone_stack *zones = __atomic_load_n(&thread->zones, __ATOMIC_ACQUIRE);
    uint32_t depth = atomic_load_explicit(&zones->depth, memory_order_acquire);
    depth = MIN(depth, MIN(zones->capacity, THREAD_ZONE_DEPTH));

    struct stack_workspace *workspace = &look->workspace;
    struct unwind_trace trace = {.frames = workspace->walked, .capacity = WAIT_MAX_FRAMES - depth};
    if (block->pc != 0)
        unwind_blocked(&look->walker, block->pc, block->sp, &trace);
    stack_merge(workspace, &trace, zones->zones, depth);

    struct wait_place *place = &look->place;
    place->thread_id = thread->id;
    place->fiber_id = fiber->id;
    place->context = atomic_load_explicit(&zones->context, memory_order_relaxed);
    place->end = (uint16_t)workspace->end;
    place->frame_count = (uint32_t)workspace->count;
    memcpy(place->call, block->call, sizeof place->call);
    memcpy(place->frames, workspace->frames, workspace->count * sizeof *place->frames);

    uint64_t opened_ticks = depth > 0 ? atomic_load(&zones->zones[depth - 1].start_ticks) : 0;
    uint64_t recorded_ticks =
        *(const volatile uint64_t *)&thread->channels[CHANNEL_EVENTS].clock_ticks;
    look->active_ticks = MAX(opened_ticks, recorded_ticks <= look->ticks ? recorded_ticks : 0);
}

void look_take(struct look *look, int directory, const struct live_thread *thread, uint64_t cpu_ns)
{
    look->ticks = recorder_now();
    look->cpu_ns = cpu_ns;
    struct task_block block = {0};
    bool is_running = has_run(look, thread);
    bool is_blocked = !is_running && task_read_block(directory, thread->tid, &block);
    place_capture(look, thread, is_blocked ? &block : &(struct task_block){0});
    is_running = is_running || has_run(look, thread);

    look->call = block.blocked;
    look->sp = is_blocked && !is_running && block.pc != 0 ? block.sp : 0;
    look->place.state = is_running ? SAMPLE_CPU : is_blocked ? SAMPLE_WAIT : SAMPLE_RUNNABLE;
    task_read_schedule(directory, thread->tid, &look->schedule);
}
