#include "lib/core/thread_life.h"

#include "lib/core/slot.h"
#include "lib/core/zone_extras.h"

#include <sys/param.h>
#include <sys/prctl.h>
#include <unistd.h>

/* Starts and ends go in the sample channel, whose history is the longer one. */
static void thread_write_start(struct channel *channel, const struct thread_identity *identity)
{
    uint8_t *at =
        channel_reserve(channel, RECORD_HEAD_BYTES + 3 * UINT_MAX_BYTES) + RECORD_HEAD_BYTES;
    at = encode_time(at, &channel->clock_ticks, identity->start_ticks, 0);
    at = encode_uint(at, identity->parent_id);
    at = encode_uint(at, identity->creating_stack);
    channel_commit_record(channel, RECORD_THREAD_START, at, 0);
}

void thread_begin(struct live_thread *thread, uint64_t id, pid_t tid, struct thread_origin origin,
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
    channel_bar_fast(&thread->channels[CHANNEL_EVENTS], false);
    thread->data = NULL;
    thread->parent_id = origin.parent_id;
    thread->creating_stack = origin.stack;
    thread_name_begin(thread, kernel_name != NULL ? kernel_name : own_name);
    lock_give(&thread->lock, LOCK_THREAD);
    atomic_store(&thread->pins, THREAD_PINNABLE);
}

/* A thread's clock runs on through an exec, and from before a late start. Since the region began,
 * it can have gained no more than the time that has passed. */
static uint64_t cpu_before_region_ns(const struct live_thread *thread)
{
    uint64_t cpu_ns = clock_ns(thread_cpu_clock(thread, CPU_CLOCK_EXACT));
    uint64_t since_ns = clock_ns(CLOCK_MONOTONIC) - recorder.region->identity.started.monotonic_ns;
    return cpu_ns - MIN(cpu_ns, since_ns);
}

static void thread_take_slot(struct live_thread *thread)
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
    thread->itself.zones = region_at(recorder.region, slot->zone_stack);
    thread_mount_zones(thread, &thread->itself);
    thread->generation = thread->itself.generation = recorder_generation();
    thread->itself.state = &thread->own_state;
    thread->itself.has_context = false;
    atomic_store(&thread->zones->is_hidden, fiber_is_excluded(&thread->itself));
    if (fiber_is_excluded(&thread->itself))
        exclusion_notice();
    atomic_store(&thread->zones->depth, 0);
    zone_extras_reset(thread);
    thread->waits.epoch = 0;
    thread->waits.is_in_call = false;
    atomic_store(&slot->call.start_ticks, 0);
    atomic_store(&slot->cpu_ns, 0);
    atomic_store(&slot->cpu_before_ns, cpu_before_region_ns(thread));
    atomic_fetch_or(&slot->parts, SLOT_HAS_CPU_BEFORE);
    atomic_store(&slot->sampling.ends_process, false);
    atomic_store(&slot->sampling.from_ns, 0);
    atomic_store(&slot->sampling.sampled_ns, 0);
    atomic_store(&slot->end_ticks, 0);
    slot_write_identity(slot, &identity);

    for (int kind = 0; kind < CHANNEL_COUNT; kind++)
        channel_open(&thread->channels[kind], slot, kind);
    channel_allow_fast(&thread->channels[CHANNEL_EVENTS], false);
    thread->bounds = (struct unwind_bounds){0};
    thread_write_start(&thread->channels[CHANNEL_SAMPLES], &identity);
    for (int kind = 0; kind < CHANNEL_COUNT; kind++)
        channel_release(&thread->channels[kind]);
}

void thread_start_recording(struct live_thread *thread)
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

void thread_set_origin(struct live_thread *thread, struct thread_origin origin)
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

        struct channel *channel = &thread->channels[CHANNEL_SAMPLES];
        channel_hold(channel);
        thread_write_start(channel, &identity);
        channel_release(channel);
    }
    lock_give(&thread->lock, LOCK_THREAD);
}

static void thread_write_end(struct channel *channel, uint64_t end_ticks)
{
    const struct slot *slot = channel->slot;
    struct thread_identity identity;
    slot_read_identity(slot, &identity);

    uint8_t *at =
        channel_reserve(channel, RECORD_HEAD_BYTES + (3 + LOSS_CAUSE_COUNT) * UINT_MAX_BYTES) +
        RECORD_HEAD_BYTES;
    at = encode_time(at, &channel->clock_ticks, end_ticks, 0);
    at = encode_uint(at, slot_recorded_cpu_ns(slot, atomic_load(&slot->cpu_ns)));
    at = encode_uint(at, LOSS_CAUSE_COUNT);
    for (int cause = 0; cause < LOSS_CAUSE_COUNT; cause++)
        at = encode_uint(at, atomic_load(&slot->loss[cause]) - identity.loss_before[cause]);
    channel_commit_record(channel, RECORD_THREAD_END, at, 0);
}

static void thread_tell_supervisor(const struct live_thread *thread)
{
    struct supervision *supervision = &recorder.region->supervision;
    uint64_t units = atomic_load(&thread->slot->sampling.sampled_ns) / SUPERVISION_ENDED_UNIT_NS;
    if (supervision->is_followed && units <= UINT16_MAX &&
        !atomic_load(&thread->slot->sampling.is_filtered) && !fiber_is_excluded(&thread->itself))
        atomic_store(&supervision->ended[thread->tid % SUPERVISION_ENDED_COUNT],
                     supervision_ended_tag((uint32_t)thread->tid) << 16 | (uint32_t)units);
}

static void thread_stop_recording(struct live_thread *thread)
{
    thread->is_recorded = false;
    recorder.hooks->thread_changed(thread);
    thread_update_cpu(thread);
    thread_tell_supervisor(thread);
    recorder.hooks->fiber_leave(thread);
    thread_count_loss(thread, LOSS_ABANDONED, atomic_exchange(&thread->zones->depth, 0));

    uint64_t end_ticks = recorder_now();
    struct channel *channel = &thread->channels[CHANNEL_SAMPLES];
    /* Pairs with the release in channel_release_as(), if the thread is already gone. */
    if (atomic_exchange_explicit(&channel->state, CHANNEL_HELD, memory_order_acquire) !=
        CHANNEL_HELD) {
        channel->owner = 0;
        channel_introduce(channel);
        thread_write_end(channel, end_ticks);
        channel_release(channel);
    }
    atomic_store(&thread->slot->end_ticks, end_ticks);
}

void thread_finish(struct live_thread *thread)
{
    atomic_fetch_sub(&thread->pins, THREAD_PINNABLE);
    lock_take(&thread->lock, LOCK_THREAD);
    if (thread->is_recorded)
        thread_stop_recording(thread);
    lock_give(&thread->lock, LOCK_THREAD);
}
