#include "lib/probes/offcpu/open_call.h"

#include "lib/core/unwind/loader.h"
#include "lib/probes/descriptor_name.h"

#include <poll.h>

void open_call_abandon(struct live_thread *thread, uintptr_t sp)
{
    /* A handler on another stack can be at any address, and the call below it will go on. */
    uintptr_t call_sp = thread->waits.call_sp;
    bool is_own_stack = sp >= thread->bounds.low && sp < thread->bounds.high;
    bool was_own_stack = call_sp >= thread->bounds.low && call_sp < thread->bounds.high;
    if (thread->waits.is_in_call && (is_own_stack == was_own_stack ? sp >= call_sp : is_own_stack))
        open_call_end(&thread->waits);
}

struct stack_workspace *call_stack_capture(struct live_thread *thread,
                                           const struct timed_call *timed)
{
    return stack_capture_here(thread, TACHO_STACK_FULL, timed->caller_sp - 1);
}

void open_call_forget(struct slot *slot)
{
    atomic_store_explicit(&slot->call.kept_place, 0, memory_order_relaxed);
    atomic_store_explicit(&slot->call.described_ticks, 0, memory_order_relaxed);
    /* Pairs with the fence before a reader's second look at the start. */
    atomic_thread_fence(memory_order_release);
}

/* The service thread uses the same place and note, while it polls. */
static bool keeping_begin(struct slot *slot)
{
    if (call_rules.epoch == 0 || atomic_load(&slot->wait.sequence) % 2 != 0)
        return false;
    open_call_forget(slot);
    return true;
}

static void stack_keep(struct live_thread *thread, const struct timed_call *timed,
                       const struct stack_workspace *stack)
{
    struct wait_place *place = &thread->slot->wait.place;
    size_t count = stack->count < WAIT_MAX_FRAMES ? stack->count : WAIT_MAX_FRAMES;
    place->end = (uint16_t)(count < stack->count ? STACK_TOO_DEEP : stack->end);
    place->frame_count = (uint32_t)count;
    memcpy(place->frames, stack->frames + stack->count - count, count * sizeof *place->frames);
    atomic_store_explicit(&thread->slot->call.kept_place, timed->place, memory_order_release);
}

void open_call_keep_stack(struct live_thread *thread, const struct timed_call *timed,
                          const struct stack_workspace *stack)
{
    if (keeping_begin(thread->slot))
        stack_keep(thread, timed, stack);
}

static frame_t global_at(uintptr_t address)
{
    struct elf_image image;
    uint32_t module = image_find(address, &image) ? module_ids_find(&image) : FRAME_MODULE_NONE;
    return module == FRAME_MODULE_NONE ? 0 : frame_make(module, address - image.bias);
}

/* A poll of one descriptor is how libraries read and write with a timeout. */
static int polled_descriptor(uintptr_t list)
{
    struct pollfd only;
    return list != 0 && kernel_copy(&only, list, sizeof only) == sizeof only ? only.fd : -1;
}

static void cause_describe(const struct timed_call *timed, struct wait_cause *cause)
{
    *cause = (struct wait_cause){.blocker = wait_call_blocker(timed->call, timed->object)};
    struct blocker *blocker = &cause->blocker;
    if (blocker->kind == BLOCKER_POLL)
        blocker->descriptor = polled_descriptor(timed->object);
    if (timed->holder_tid > 0)
        blocker->holder = (uint32_t)timed->holder_tid;

    if (blocker->address != 0)
        cause->global = global_at(blocker->address);
    else if (blocker->kind == BLOCKER_OPEN && call_wants_path(blocker->kind))
        path_copy(timed->object, cause->name, sizeof cause->name);
    else if (call_wants_path(blocker->kind))
        descriptor_name(blocker->descriptor, cause->name, sizeof cause->name);
}

bool open_call_describe(struct live_thread *thread, const struct timed_call *timed)
{
    struct stack_workspace *stack = keeping_begin(thread->slot) && !fiber_is_excluded(thread->fiber)
                                        ? call_stack_capture(thread, timed)
                                        : NULL;
    if (stack == NULL)
        return false;
    stack_keep(thread, timed, stack);
    workspace_return(stack);
    cause_describe(timed, &thread->slot->note.cause);
    return true;
}
