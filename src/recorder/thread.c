#include "recorder/thread.h"

#include "recorder/mount.h"
#include "recorder/slot.h"
#include "recorder/thread_name.h"
#include "recorder/zone_extras.h"

#include <errno.h>
#include <sys/prctl.h>
#include <unistd.h>

bool thread_exists(pid_t tid)
{
    int saved_errno = errno;
    bool exists = tgkill(getpid(), tid, 0) == 0 || errno != ESRCH;
    errno = saved_errno;
    return exists;
}

bool thread_pin(struct thread *thread)
{
    uint32_t pins = atomic_load(&thread->pins);
    while (pins & THREAD_PINNABLE)
        /* Pairs with the store in thread_begin(). */
        if (atomic_compare_exchange_weak(&thread->pins, &pins, pins + 1))
            return true;
    return false;
}

void thread_unpin(struct thread *thread)
{
    atomic_fetch_sub_explicit(&thread->pins, 1, memory_order_release);
}

void thread_count_loss(struct thread *thread, enum loss_cause cause, uint64_t records)
{
    _Atomic uint64_t *counts = thread != NULL ? thread->slot->loss : recorder.region->loss;
    atomic_fetch_add_explicit(&counts[cause], records, memory_order_relaxed);
}

struct lane *thread_hold_lane(struct thread *thread)
{
    for (int kind = 0; thread != NULL && kind < LANE_COUNT; kind++)
        if (lane_try_hold(&thread->lanes[kind]))
            return &thread->lanes[kind];
    return NULL;
}

void thread_count_unwritten(struct thread *thread)
{
    thread_count_loss(thread, thread != NULL ? LOSS_BUSY : LOSS_NO_SLOT, 1);
}

/* Starts and ends go in the sample lane, whose history is the longer one. */
static void thread_write_start(struct lane *lane, const struct thread_identity *identity)
{
    uint8_t *at = lane_reserve(lane, RECORD_HEAD_BYTES + 3 * UINT_MAX_BYTES) + RECORD_HEAD_BYTES;
    at = encode_time(at, &lane->clock_ticks, identity->start_ticks, 0);
    at = encode_uint(at, identity->parent_id);
    at = encode_uint(at, identity->creating_stack);
    lane_commit_record(lane, RECORD_THREAD_START, at, 0);
}

void thread_begin(struct thread *thread, uint64_t id, pid_t tid, struct thread_origin origin,
                  const char *kernel_name)
{
    char own_name[KERNEL_NAME_BYTES] = "";
    if (kernel_name == NULL)
        prctl(PR_GET_NAME, own_name);

    lock_take(&thread->lock, LOCK_THREAD);
    thread->id = id;
    thread->start_ns = clock_ns(CLOCK_MONOTONIC);
    thread->tid = tid;
    thread->is_main = tid == getpid();
    thread->is_registered = false;
    thread->is_sleeping = false;
    thread->itself.impersonated_id = 0;
    thread->itself.is_excluded = false;
    thread->parent_id = origin.parent_id;
    thread->creating_stack = origin.stack;
    thread_name_begin(thread, kernel_name != NULL ? kernel_name : own_name);
    lock_give(&thread->lock, LOCK_THREAD);
    atomic_store(&thread->pins, THREAD_PINNABLE);
}

static void thread_take_slot(struct thread *thread)
{
    struct slot *slot = thread->slot;
    struct thread_identity identity = {
        .id = thread->id,
        .parent_id = thread->parent_id,
        .creating_stack = thread->creating_stack,
        .start_ticks = recorder_now(),
        .tid = (uint32_t)thread->tid,
    };
    memcpy(identity.name, thread_name_read(thread).text, sizeof identity.name);
    for (int cause = 0; cause < LOSS_CAUSE_COUNT; cause++)
        identity.loss_before[cause] = atomic_load(&slot->loss[cause]);

    thread->fiber = &thread->itself;
    thread->zones = thread->itself.zones = region_at(recorder.region, slot->zone_stack);
    thread->generation = thread->itself.generation = recorder_generation();
    thread->itself.state = &thread->own_state;
    thread->itself.context = 0;
    atomic_store(&thread->zones->is_hidden, fiber_is_excluded(&thread->itself));
    atomic_store(&thread->zones->depth, 0);
    zone_extras_reset(thread);
    atomic_store(&slot->cpu_ns, 0);
    atomic_store(&slot->end_ticks, 0);
    slot_write_identity(slot, &identity);

    for (int kind = 0; kind < LANE_COUNT; kind++)
        lane_open(&thread->lanes[kind], slot, kind);
    lane_allow_fast(&thread->lanes[LANE_EVENTS], false);
    thread->bounds = (struct unwind_bounds){0};
    thread_write_start(&thread->lanes[LANE_SAMPLES], &identity);
    for (int kind = 0; kind < LANE_COUNT; kind++)
        lane_release(&thread->lanes[kind]);
}

void thread_start_recording(struct thread *thread)
{
    lock_take(&thread->lock, LOCK_THREAD);
    bool is_new_slot = thread->zones == NULL;
    thread_take_slot(thread);
    if (is_new_slot)
        slot_join_list(thread->slot);
    thread->is_recorded = true;
    recorder.hooks->thread_changed(thread);
    lock_give(&thread->lock, LOCK_THREAD);
}

void thread_set_origin(struct thread *thread, struct thread_origin origin)
{
    if (origin.parent_id == 0)
        return;
    lock_take(&thread->lock, LOCK_THREAD);
    thread->parent_id = origin.parent_id;
    thread->creating_stack = origin.stack;
    if (thread->is_recorded) {
        struct thread_identity identity;
        slot_read_identity(thread->slot, &identity);
        identity.parent_id = origin.parent_id;
        identity.creating_stack = origin.stack;
        slot_write_identity(thread->slot, &identity);

        struct lane *lane = &thread->lanes[LANE_SAMPLES];
        lane_hold(lane);
        thread_write_start(lane, &identity);
        lane_release(lane);
    }
    lock_give(&thread->lock, LOCK_THREAD);
}

bool thread_update_cpu(struct thread *thread)
{
    uint64_t cpu_ns = clock_ns(thread_cpu_clock(thread, CPU_CLOCK_EXACT));
    if (cpu_ns != 0)
        atomic_store_explicit(&thread->slot->cpu_ns, cpu_ns, memory_order_relaxed);
    return cpu_ns != 0;
}

static void thread_write_end(struct lane *lane, uint64_t end_ticks)
{
    const struct slot *slot = lane->slot;
    struct thread_identity identity;
    slot_read_identity(slot, &identity);

    uint8_t *at = lane_reserve(lane, RECORD_HEAD_BYTES + (3 + LOSS_CAUSE_COUNT) * UINT_MAX_BYTES) +
                  RECORD_HEAD_BYTES;
    at = encode_time(at, &lane->clock_ticks, end_ticks, 0);
    at = encode_uint(at, atomic_load(&slot->cpu_ns));
    at = encode_uint(at, LOSS_CAUSE_COUNT);
    for (int cause = 0; cause < LOSS_CAUSE_COUNT; cause++)
        at = encode_uint(at, atomic_load(&slot->loss[cause]) - identity.loss_before[cause]);
    lane_commit_record(lane, RECORD_THREAD_END, at, 0);
}

static void thread_stop_recording(struct thread *thread)
{
    thread->is_recorded = false;
    recorder.hooks->thread_changed(thread);
    thread_update_cpu(thread);
    mount_leave(thread);
    thread_count_loss(thread, LOSS_ABANDONED, atomic_exchange(&thread->zones->depth, 0));

    uint64_t end_ticks = recorder_now();
    struct lane *lane = &thread->lanes[LANE_SAMPLES];
    /* Pairs with the release in lane_release_as(), if the thread is already gone. */
    if (atomic_exchange_explicit(&lane->state, LANE_HELD, memory_order_acquire) != LANE_HELD) {
        lane->owner = 0;
        lane_introduce(lane);
        thread_write_end(lane, end_ticks);
        lane_release(lane);
    }
    atomic_store(&thread->slot->end_ticks, end_ticks);
}

void thread_finish(struct thread *thread)
{
    atomic_fetch_sub(&thread->pins, THREAD_PINNABLE);
    lock_take(&thread->lock, LOCK_THREAD);
    if (thread->is_recorded)
        thread_stop_recording(thread);
    lock_give(&thread->lock, LOCK_THREAD);
}
