#include "lib/probes/offcpu/watch.h"

#include "common/format/scheduling.h"
#include "lib/core/registry.h"
#include "lib/core/signal_stack.h"
#include "lib/core/slot.h"
#include "lib/probes/crash/handler.h"
#include "lib/probes/offcpu/open_call.h"

#include <string.h>
#include <sys/param.h>

bool wait_log_open(struct wait_log *log)
{
    struct slot *slot = log->channel.slot == NULL ? registry_spare_slot() : NULL;
    if (slot != NULL)
        channel_open(&log->channel, slot, CHANNEL_SAMPLES);
    return log->channel.slot != NULL;
}

static size_t wait_encode(struct wait_log *log, const struct wait_place *place,
                          enum sample_state state, uint64_t start_ticks, uint64_t end_ticks)
{
    uint8_t *at = log->record + RECORD_HEAD_BYTES;
    at = encode_time(at, &log->channel.clock_ticks, end_ticks, 0);
    at = encode_uint(at, end_ticks - start_ticks);
    at = encode_uint(at, place->thread_id);
    at = encode_uint(at, place->fiber_id);
    at = encode_uint(at, place->context);
    at = encode_uint(at, state);
    at = encode_text(at, place->call,
                     state == SAMPLE_WAIT ? strnlen(place->call, sizeof place->call) : 0);
    at = channel_encode_stack(&log->channel, at, place->frames, place->frame_count, place->end);
    return (size_t)(encode_head(log->record, RECORD_WAIT, at) - log->record);
}

void wait_log_write(struct wait_log *log, const struct wait_place *place, enum sample_state state,
                    uint64_t start_ticks, uint64_t end_ticks)
{
    if (end_ticks <= start_ticks || place->thread_id == 0)
        return;
    size_t size_bytes = wait_encode(log, place, state, start_ticks, end_ticks);
    if (!channel_has_room(&log->channel, size_bytes)) {
        channel_flush(&log->channel);
        size_bytes = wait_encode(log, place, state, start_ticks, end_ticks);
    }
    if (!channel_write_copy(&log->channel, log->record, size_bytes))
        thread_count_loss(NULL, LOSS_TOO_LARGE, 1);
}

/* Off-CPU time that falls between polls is added to the weight of the next short wait that a
 * poll hits, which is an unbiased sample of such waits. The cap keeps old time from being blamed
 * on an unrelated wait. */
enum {
    UNPLACED_MAX_PERIODS = 3
};

/* Less of a period than this off the CPU can be the work of interrupts or a hypervisor. */
enum {
    NOISE_PARTS = 16
};

enum {
    ABSENCE_MIN_NS = 2000000,
    ABSENCE_MAX_TURNS = 4,
};

/* How a thread spent the time between two polls. `waited` is negative if the thread was already
 * runnable before the first, which the kernel counts only once it runs. */
struct interval {
    int64_t ran;
    int64_t queued;
    int64_t waited;
    uint64_t turns;
};

static int64_t clamp(int64_t value, int64_t low, int64_t high)
{
    return MAX(low, MIN(value, high));
}

static int64_t ticks_in(const struct watch_context *watch_context, uint64_t before_ns,
                        uint64_t after_ns)
{
    return after_ns > before_ns
               ? (int64_t)((double)(after_ns - before_ns) * watch_context->ticks_per_ns)
               : 0;
}

static struct open_wait *wait_of(const struct watch *watch)
{
    return &watch->thread->slot->wait;
}

/* SAMPLE_CPU if the last poll left no wait open. */
static enum sample_state watch_state(const struct watch *watch)
{
    const struct open_wait *wait = wait_of(watch);
    return atomic_load_explicit(&wait->sequence, memory_order_relaxed) % 2 ? wait->place.state
                                                                           : SAMPLE_CPU;
}

static void wait_open(struct open_wait *wait, const struct observation *observation,
                      uint64_t start_ticks)
{
    /* Pairs with the fence before a reader's seqlock re-read of the sequence. */
    atomic_thread_fence(memory_order_release);
    memcpy(&wait->place, &observation->place,
           offsetof(struct wait_place, frames) + observation->place.frame_count * sizeof(frame_t));
    atomic_store_explicit(&wait->start_ticks, start_ticks, memory_order_relaxed);
    atomic_store_explicit(&wait->seen_ticks, observation->ticks, memory_order_relaxed);
    /* Pairs with a reader's first load. */
    atomic_fetch_add_explicit(&wait->sequence, 1, memory_order_release);
}

/* Time spent runnable is recorded from the kernel's count instead. */
static void wait_close(struct watch *watch, struct watch_context *watch_context, uint64_t end_ticks)
{
    enum sample_state state = watch_state(watch);
    struct open_wait *wait = wait_of(watch);
    if (state != SAMPLE_CPU)
        atomic_fetch_add(&wait->sequence, 1);
    if (state != SAMPLE_WAIT)
        return;
    uint64_t start_ticks = atomic_load(&wait->start_ticks);
    if (watch->still_polls == 0) {
        start_ticks -= (uint64_t)watch->unplaced_wait_ticks;
        watch->unplaced_wait_ticks = 0;
    }
    wait_log_write(&watch_context->log, &wait->place, SAMPLE_WAIT, start_ticks, end_ticks);
}

/* `now_ticks` was read before the thread's clock, so the wait is sure to have lasted until then. */
static void watch_extend(struct watch *watch, uint64_t now_ticks)
{
    struct open_wait *wait = wait_of(watch);
    uint64_t start_ticks = atomic_load(&wait->start_ticks);
    if (watch_state(watch) == SAMPLE_RUNNABLE) {
        watch->unplaced_wait_ticks += (int64_t)(now_ticks - watch->ticks);
    } else if (watch->still_polls == 0 && start_ticks < watch->active_ticks) {
        /* The wait turned out to be long, so record its real duration, without the weight of
         * unsampled short waits. */
        watch->unplaced_wait_ticks += (int64_t)(watch->active_ticks - start_ticks);
        atomic_store(&wait->start_ticks, watch->active_ticks);
    }
    atomic_store_explicit(&wait->seen_ticks, now_ticks, memory_order_relaxed);
    watch->ticks = now_ticks;
    watch->still_polls += watch->still_polls < UINT32_MAX;
}

static struct interval interval_measure(const struct watch *watch,
                                        const struct watch_context *watch_context)
{
    const struct observation *observation = &watch_context->observation;
    struct interval interval = {
        .ran = ticks_in(watch_context, watch->cpu_ns, observation->cpu_ns),
        .queued =
            ticks_in(watch_context, watch->schedule.queued_ns, observation->schedule.queued_ns),
        .turns = observation->schedule.turns - watch->schedule.turns,
    };
    interval.waited = (int64_t)(observation->ticks - watch->ticks) - interval.ran - interval.queued;
    if (!watch->was_observed && interval.waited < 0) /* it is older than the watch */
        return (struct interval){0};
    /* If the thread never left its CPU, the missing time is interrupt or steal time. */
    if (interval.turns == 0 && observation->place.state == SAMPLE_CPU &&
        watch_state(watch) == SAMPLE_CPU)
        interval.waited = 0;
    return interval;
}

/* How much of an interval's waiting belongs to the wait that was open at its start. */
static int64_t earlier_share(const struct watch *watch, const struct observation *observation,
                             struct interval interval)
{
    if (watch_state(watch) != SAMPLE_WAIT)
        return 0;
    if (observation->place.state != SAMPLE_WAIT || interval.waited <= 0)
        return interval.waited;

    /* If the thread ran only once between the two waits, its own events say when. */
    int64_t share = interval.waited / 2;
    int64_t active = (int64_t)(observation->active_ticks - watch->ticks);
    if (interval.turns == 1 && active > 0)
        share = clamp(share, active - interval.ran - interval.queued, active - interval.queued);
    return clamp(share, 0, interval.waited);
}

/* The few microseconds of each wake-up are gathered until they are worth a sample. */
static void queued_record(struct watch *watch, struct watch_context *watch_context,
                          const struct wait_place *place, uint64_t end_ticks)
{
    if (watch->unplaced_queued_ticks < watch_context->period_ticks / 2)
        return;
    wait_log_write(&watch_context->log, place, SAMPLE_RUNNABLE,
                   end_ticks - (uint64_t)watch->unplaced_queued_ticks, end_ticks);
    watch->unplaced_queued_ticks = 0;
}

/* Records the waiting that fell into an absence of the poller, and takes it out of the interval. A
 * stop held every thread. Any other absence tells only of one that was seen in no wait, and did
 * little else. Returns when that began, or 0. */
static uint64_t absence_settle(const struct watch *watch, struct watch_context *watch_context,
                               struct interval *interval)
{
    const struct absence *absence = &watch_context->absences.latest;
    const struct observation *observation = &watch_context->observation;
    bool was_seen = watch_state(watch) == SAMPLE_WAIT || observation->place.state == SAMPLE_WAIT;
    bool is_placed = !was_seen && interval->turns <= ABSENCE_MAX_TURNS &&
                     interval->ran < 2 * watch_context->period_ticks;
    int64_t ticks = (int64_t)(absence->to_ticks - MAX(absence->from_ticks, watch->ticks));
    ticks = MIN(ticks, interval->waited);
    if (ticks < (int64_t)(ABSENCE_MIN_NS * watch_context->ticks_per_ns) ||
        !(absence->is_stop || is_placed) || observation->place.thread_id == 0)
        return 0;
    struct wait_place *place = &watch_context->nowhere;
    place->thread_id = observation->place.thread_id;
    place->fiber_id = observation->place.fiber_id;
    strncpy(place->call, absence->is_stop ? WAIT_CALL_STOPPED : WAIT_CALL_UNSEEN,
            sizeof place->call);
    uint64_t start_ticks = absence->to_ticks - (uint64_t)ticks;
    wait_log_write(&watch_context->log, place, SAMPLE_WAIT, start_ticks, absence->to_ticks);
    interval->waited -= ticks;
    return start_ticks;
}

static void watch_settle(struct watch *watch, struct watch_context *watch_context)
{
    const struct observation *observation = &watch_context->observation;
    struct interval interval = interval_measure(watch, watch_context);
    enum sample_state before = watch_state(watch);
    uint64_t absent_ticks = absence_settle(watch, watch_context, &interval);
    int64_t earlier = earlier_share(watch, observation, interval);
    if (absent_ticks != 0 && before == SAMPLE_WAIT)
        earlier = MIN(interval.waited, (int64_t)(absent_ticks - watch->ticks));
    int64_t later = observation->place.state == SAMPLE_WAIT ? MAX(interval.waited - earlier, 0) : 0;

    wait_close(watch, watch_context, watch->ticks + (uint64_t)earlier);
    watch->unplaced_wait_ticks =
        clamp(watch->unplaced_wait_ticks + interval.waited - earlier - later, 0,
              UNPLACED_MAX_PERIODS * watch_context->period_ticks);
    watch->unplaced_queued_ticks += interval.queued;
    queued_record(watch, watch_context,
                  before != SAMPLE_CPU ? &wait_of(watch)->place : &observation->place,
                  before == SAMPLE_WAIT ? watch->ticks + (uint64_t)(earlier + interval.queued)
                                        : observation->ticks - (uint64_t)(later + interval.ran));
    if (observation->place.state != SAMPLE_CPU) {
        open_call_forget(watch->thread->slot);
        wait_open(wait_of(watch), observation, observation->ticks - (uint64_t)later);
    }

    bool is_waiting = observation->place.state == SAMPLE_WAIT;
    watch_context->has_changed |= before == SAMPLE_WAIT || is_waiting ||
                                  interval.waited > watch_context->period_ticks / NOISE_PARTS;
    watch->kept_cpu =
        watch->was_observed && interval.turns == 0 && observation->place.state == SAMPLE_CPU;
    watch->was_observed = true;
    watch->still_polls = 0;
    watch->ticks = observation->ticks;
    watch->cpu_ns = observation->cpu_ns;
    watch->schedule = observation->schedule;
    watch->active_ticks = MIN(observation->active_ticks, observation->ticks);
    if (blocked_begin(&watch->blocked, observation))
        blocked_note(&watch_context->shared, watch_context->directory, watch->thread,
                     &watch->blocked);
}

void watch_begin(struct watch *watch, struct live_thread *thread, uint64_t since_ticks)
{
    struct thread_identity identity;
    slot_read_identity(thread->slot, &identity);
    *watch = (struct watch){.thread = thread,
                            .thread_id = thread->id,
                            .is_busy = watch->is_busy,
                            .ticks = MAX(identity.start_ticks, since_ticks)};
}

/* When the thread's last wait ended: by its end if the slot still has that, else half way. */
static uint64_t last_wait_end(const struct watch *watch, const struct watch_context *watch_context)
{
    const struct slot *slot = watch->thread->slot;
    uint64_t end_ticks = atomic_load(&slot->end_ticks);
    int64_t ran = ticks_in(watch_context, watch->cpu_ns, atomic_load(&slot->cpu_ns));
    if (watch->thread->id == watch->thread_id && end_ticks > watch->ticks)
        return MAX(end_ticks - (uint64_t)ran, watch->ticks);
    return watch->ticks + (recorder_now() - watch->ticks) / 2;
}

/* Such a poll is discarded, so the next observation covers all the time since the previous one. */
static bool watch_is_still_on_cpu(const struct watch *watch,
                                  const struct watch_context *watch_context, uint64_t cpu_ns)
{
    int64_t elapsed = (int64_t)(recorder_now() - watch->ticks);
    return watch->kept_cpu && elapsed - ticks_in(watch_context, watch->cpu_ns, cpu_ns) <
                                  watch_context->period_ticks / NOISE_PARTS;
}

/* A thread that is read just as it blocks seems runnable, and its clock then never moves. */
static bool watch_missed_block(const struct watch *watch, const struct watch_context *watch_context)
{
    struct task_block block;
    return watch_state(watch) == SAMPLE_RUNNABLE &&
           task_read_block(watch_context->directory, watch->thread->tid, &block);
}

/* Another thread can exclude this one, or include it, in the midst of a wait. */
static bool watch_exclusion_changed(const struct watch *watch)
{
    const struct live_thread *thread = watch->thread;
    return atomic_load(&thread->slot->sampling.fiber_id) == 0 &&
           fiber_is_excluded(&thread->itself) != (wait_of(watch)->place.thread_id == 0);
}

/* Returns false if the thread is gone, or is not to be sampled. */
static bool watch_poll_pinned(struct watch *watch, struct watch_context *watch_context)
{
    const struct live_thread *thread = watch->thread;
    if (thread->id != watch->thread_id || !atomic_load(&thread->sampling.is_armed))
        return false;
    uint64_t now_ticks = recorder_now();
    uint64_t cpu_ns = clock_ns(thread_cpu_clock(thread, CPU_CLOCK_EXACT));
    if (cpu_ns == 0)
        return !watch->was_observed;
    bool is_still = cpu_ns == watch->cpu_ns && watch_state(watch) != SAMPLE_CPU &&
                    !watch_missed_block(watch, watch_context);
    if (is_still)
        watch_extend(watch, now_ticks);
    if (is_still && !watch_exclusion_changed(watch)) {
        if (watch_state(watch) == SAMPLE_WAIT)
            blocked_note(&watch_context->shared, watch_context->directory, thread, &watch->blocked);
    } else if (!watch_is_still_on_cpu(watch, watch_context, cpu_ns)) {
        watch_context->observation.schedule = watch->schedule;
        /* A stack pointer from before a fault says nothing of its handler. */
        bool had_fault = thread->signals != NULL && thread->signals->fault.cfa != 0;
        observation_take(&watch_context->observation, watch_context->directory, thread, cpu_ns);
        if (had_fault && watch_context->observation.sp != 0)
            crash_thread_seen(watch->thread, watch_context->observation.sp);
        blocked_name_call(&watch_context->observation);
        watch_settle(watch, watch_context);
    }
    watch_context->has_runner |= watch_state(watch) != SAMPLE_WAIT;
    return true;
}

void watch_poll(struct watch *watch, struct watch_context *watch_context)
{
    bool is_live = thread_pin(watch->thread);
    if (is_live) {
        is_live = watch_poll_pinned(watch, watch_context);
        thread_unpin(watch->thread);
    }
    if (!is_live) {
        wait_close(watch, watch_context, last_wait_end(watch, watch_context));
        watch->thread = NULL;
    }
}

void watch_end(struct watch *watch, struct watch_context *watch_context)
{
    wait_close(watch, watch_context, watch->ticks);
    watch->thread = NULL;
}
