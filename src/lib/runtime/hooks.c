#include "lib/runtime/hooks.h"

#include "lib/core/arena.h"
#include "lib/core/catalogue.h"
#include "lib/core/exports.h"
#include "lib/core/footprint.h"
#include "lib/core/interpreted.h"
#include "lib/core/jump.h"
#include "lib/core/own_stack.h"
#include "lib/core/registry.h"
#include "lib/core/signal_stack.h"
#include "lib/core/stacks.h"
#include "lib/core/thread.h"
#include "lib/probes/cpu/handler.h"
#include "lib/probes/cpu/sampler.h"
#include "lib/probes/offcpu/open_call.h"
#include "lib/runtime/confinement.h"
#include "lib/runtime/host.h"
#include "lib/runtime/loads.h"
#include "lib/runtime/periodic.h"
#include "lib/runtime/presence.h"
#include "lib/runtime/region_file.h"
#include "lib/runtime/runtime.h"
#include "lib/runtime/safe_point.h"
#include "lib/runtime/service.h"

#include <errno.h>
#include <sys/param.h>
#include <tacho/control.h>

enum {
    OWN_FRAMES = 5 /* at most, from creation_record() to the wrapper */
};

static uint32_t creating_stack_keep(const struct unwind_trace *trace, uintptr_t wrapper_cfa)
{
    size_t first = trace->count;
    while (first > 0 && trace->frames[first - 1].cfa > wrapper_cfa)
        first--;
    size_t count = MIN(trace->count - first, MIN(stack_depth_limit(), STACK_ENTRY_MAX_FRAMES));
    struct stack_entry entry = {.end = first + count < trace->count ? STACK_TOO_DEEP : trace->end};
    for (size_t i = 0; i < count; i++)
        entry.frames[count - 1 - i] = trace->frames[first + i].frame;

    struct iovec content = {&entry, sizeof entry.end + count * sizeof(frame_t)};
    uint32_t id = catalogue_intern(CATALOGUE_STACK, &content, 1);
    if (id == 0)
        catalogue_notice_no_room("Some threads lack the stack that created them");
    return id;
}

struct creation {
    uintptr_t wrapper_cfa;
    struct thread_start *start;
};

static void creation_record(void *pointer)
{
    struct creation *creation = pointer;
    struct live_thread *parent = thread_current();
    if (parent == NULL || (creation->start = arena_allocate(sizeof *creation->start)) == NULL)
        return;
    struct unwind_frame frames[OWN_FRAMES + STACK_ENTRY_MAX_FRAMES];
    struct unwind_trace trace = {.frames = frames, .capacity = sizeof frames / sizeof *frames};
    unwind_from_here(&parent->bounds, &trace);
    interpreted_weave_own(&trace, parent, creation->wrapper_cfa);
    creation->start->origin =
        (struct thread_origin){parent->id, creating_stack_keep(&trace, creation->wrapper_cfa)};
}

static struct thread_start *thread_creating(const void *routine, uintptr_t wrapper_cfa)
{
    struct creation creation = {wrapper_cfa, NULL};
    if (routine != service_main && tacho_is_active())
        own_stack_call(creation_record, &creation);
    return creation.start;
}

static void thread_start_free(struct thread_start *start)
{
    arena_free(start, sizeof *start);
}

static void thread_created(struct thread_start *start)
{
    registry_attach(start->origin);
    host_note_thread();
    thread_start_free(start);
}

struct renaming {
    pid_t tid;
    const char *name;
};

static void follow_name(struct live_thread *thread, void *name)
{
    thread_follow_kernel_name(thread, name);
}

static void renaming_record(void *pointer)
{
    const struct renaming *renaming = pointer;
    registry_visit_tid(renaming->tid, follow_name, (void *)renaming->name);
}

static void thread_renamed(pid_t tid, const char *name)
{
    own_stack_call(renaming_record, &(struct renaming){tid, name});
}

static void jumping(uintptr_t sp)
{
    jump_prepare(sp);
    open_call_abandon(thread_self, sp);
    crash_thread_seen(thread_self, sp);
}

static bool service_would_differ(void)
{
    int saved_errno = errno;
    bool would_differ =
        service_is_running() ? !service_shares_credentials() : periodic_is_running();
    errno = saved_errno;
    return would_differ;
}

static void thread_exiting(int status)
{
    if (service_is_running() && registry_owns_region())
        service_note_exit(status);
}

struct action_change {
    int signal;
    int error;
    const struct sigaction *action;
    struct sigaction *before;
};

static void action_change_make(void *pointer)
{
    struct action_change *change = pointer;
    if (crash_sigaction(change->signal, change->action, change->before) != 0)
        change->error = errno;
}

static int crash_action_change(int signal, const struct sigaction *action, struct sigaction *before)
{
    struct action_change change = {signal, 0, action, before};
    own_stack_call(action_change_make, &change);
    if (change.error == 0)
        return 0;
    errno = change.error;
    return -1;
}

static uint64_t region_excess_bytes(uint64_t limit_bytes)
{
    uint64_t size_bytes = registry_owns_region() ? recorder.region->size_bytes : 0;
    uint64_t share_bytes = footprint_region_bytes(limit_bytes);
    return size_bytes > share_bytes ? size_bytes - share_bytes : 0;
}

const struct runtime_hooks tacho_runtime_hooks_ = {
    .thread_creating = thread_creating,
    .thread_created = thread_created,
    .thread_start_free = thread_start_free,
    .thread_spawned = presence_thread_spawned,
    .thread_renamed = thread_renamed,
    .start_early = runtime_start_early,
    .announce_end = runtime_announce_end,
    .library_loaded = loads_note,
    .jumping = jumping,
    .expect_child = region_file_expect_child,
    .safe_point = safe_point_pass,
    .rights_changed = presence_follow_rights,
    .service_shed = presence_shed_thread,
    .fork_begin = runtime_fork_begin,
    .fork_end = runtime_fork_end,
    .service_yield_slot = presence_yield_slot,
    .service_would_differ = service_would_differ,
    .thread_exiting = thread_exiting,
    .service_leave = presence_step_aside,
    .service_return = presence_step_back,
    .find_next = export_find_next,
    .own_stack_call = own_stack_call,
    .confine = confinement_call,
    .sandbox_allows = sandbox_allows,
    .sandbox_allows_clock = sandbox_allows_clock,
    .sandbox_meets = sandbox_meets,
    .sandbox_syscall = sandbox_syscall,
    .sandbox_enter = sandbox_enter,
    .sandbox_leave = sandbox_leave,
    .own_ranges = recorder_own_ranges,
    .region_excess_bytes = region_excess_bytes,
    .signal = sampler_signal,
    .owns_signal = handler_owns,
    .claims_takes_signal = claims_takes_signal,
    .claims_sigaction = claims_sigaction,
    .claims_await = claims_await,
    .onstack_sigaction = onstack_sigaction,
    .has_cut_wait = handler_has_cut_wait,
    .in_step_pause = in_step_pause,
    .in_step_resume = in_step_resume,
    .crash_takes_signal = crash_takes_signal,
    .crash_sigaction = crash_action_change,
    .sigaltstack = onstack_sigaltstack,
    .signal_stacks_enlarge = signal_stacks_enlarge,
    .mask_change = claims_mask_change,
    .mask_reveal = signal_mask_reveal,
    .mask_conceal = claims_mask_conceal,
    .call_begin_unusual = call_begin_unusual,
    .call_prepare = call_prepare,
    .call_end_unusual = call_end_unusual,
    .loop_busy_record = loop_busy_record,
    .waiter_enter = waiter_enter,
    .waiter_leave = waiter_leave,
    .wake_prepare = wake_prepare,
    .wake_record = wake_record,
    .file_lock_taken = file_lock_taken,
    .file_lock_released = file_lock_released,
    .file_lock_is_held = file_lock_is_held,
    .timed_calls_watch_signals = timed_calls_watch_signals,
    .heap_allocated = heap_allocated,
    .heap_freed = heap_freed,
    .heap_detach = heap_detach,
    .heap_settle = heap_settle,
};
