#include "lib/probes/offcpu/watch.h"

#include "lib/core/slot.h"
#include "lib/probes/crash/handler.h"

#include <sys/param.h>

/* Waits that fall between polls are given to the next short one that a poll hits, which is a fair
 * sample of them. More than this would be from too long ago to be like it. */
enum {
    UNPLACED_MAX_PERIODS = 3
};

/* Less of a period than this off the CPU can be the work of interrupts or a hypervisor. */
enum {
    NOISE_PARTS = 16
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

static int64_t ticks_in(const struct watching *watching, uint64_t before_ns, uint64_t after_ns)
{
    return after_ns > before_ns ? (int64_t)((double)(after_ns - before_ns) * watching->ticks_per_ns)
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

static void wait_open(struct open_wait *wait, const struct look *look, uint64_t start_ticks)
{
    /* Pairs with the fence before a reader's second look at the sequence. */
    atomic_thread_fence(memory_order_release);
    memcpy(&wait->place, &look->place,
           offsetof(struct wait_place, frames) + look->place.frame_count * sizeof(frame_t));
    atomic_store_explicit(&wait->start_ticks, start_ticks, memory_order_relaxed);
    atomic_store_explicit(&wait->seen_ticks, look->ticks, memory_order_relaxed);
    /* Pairs with a reader's first look. */
    atomic_fetch_add_explicit(&wait->sequence, 1, memory_order_release);
}

/* Time spent runnable is recorded from the kernel's count instead. */
static void wait_close(struct watch *watch, struct watching *watching, uint64_t end_ticks)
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
    wait_log_write(&watching->log, &wait->place, SAMPLE_WAIT, start_ticks, end_ticks);
}

/* `now_ticks` was read before the thread's clock, so the wait is sure to have lasted until then. */
static void watch_extend(struct watch *watch, uint64_t now_ticks)
{
    struct open_wait *wait = wait_of(watch);
    uint64_t start_ticks = atomic_load(&wait->start_ticks);
    if (watch_state(watch) == SAMPLE_RUNNABLE) {
        watch->unplaced_wait_ticks += (int64_t)(now_ticks - watch->ticks);
    } else if (watch->still_polls == 0 && start_ticks < watch->active_ticks) {
        /* It has turned out to be long, so it stands for itself and not for others like it. */
        watch->unplaced_wait_ticks += (int64_t)(watch->active_ticks - start_ticks);
        atomic_store(&wait->start_ticks, watch->active_ticks);
    }
    atomic_store_explicit(&wait->seen_ticks, now_ticks, memory_order_relaxed);
    watch->ticks = now_ticks;
    watch->still_polls += watch->still_polls < UINT32_MAX;
}

static struct interval interval_measure(const struct watch *watch, const struct watching *watching)
{
    const struct look *look = &watching->look;
    struct interval interval = {
        .ran = ticks_in(watching, watch->cpu_ns, look->cpu_ns),
        .queued = ticks_in(watching, watch->schedule.queued_ns, look->schedule.queued_ns),
        .turns = look->schedule.turns - watch->schedule.turns,
    };
    interval.waited = (int64_t)(look->ticks - watch->ticks) - interval.ran - interval.queued;
    if (!watch->has_looked && interval.waited < 0) /* it is older than the watch */
        return (struct interval){0};
    /* What a thread lacks that never left its CPU was taken by interrupts or a hypervisor. */
    if (interval.turns == 0 && look->place.state == SAMPLE_CPU && watch_state(watch) == SAMPLE_CPU)
        interval.waited = 0;
    return interval;
}

/* How much of an interval's waiting belongs to the wait that was open at its start. */
static int64_t earlier_share(const struct watch *watch, const struct look *look,
                             struct interval interval)
{
    if (watch_state(watch) != SAMPLE_WAIT)
        return 0;
    if (look->place.state != SAMPLE_WAIT || interval.waited <= 0)
        return interval.waited;

    /* If the thread ran just once between the two waits, what it recorded says when. */
    int64_t share = interval.waited / 2;
    int64_t active = (int64_t)(look->active_ticks - watch->ticks);
    if (interval.turns == 1 && active > 0)
        share = clamp(share, active - interval.ran - interval.queued, active - interval.queued);
    return clamp(share, 0, interval.waited);
}

/* The few microseconds of each wake-up are gathered until they are worth a sample. */
static void queued_record(struct watch *watch, struct watching *watching,
                          const struct wait_place *place, uint64_t end_ticks)
{
    if (watch->unplaced_queued_ticks < watching->period_ticks / 2)
        return;
    wait_log_write(&watching->log, place, SAMPLE_RUNNABLE,
                   end_ticks - (uint64_t)watch->unplaced_queued_ticks, end_ticks);
    watch->unplaced_queued_ticks = 0;
}

static void watch_settle(struct watch *watch, struct watching *watching)
{
    const struct look *look = &watching->look;
    struct interval interval = interval_measure(watch, watching);
    enum sample_state before = watch_state(watch);
    int64_t earlier = earlier_share(watch, look, interval);
    int64_t later = look->place.state == SAMPLE_WAIT ? MAX(interval.waited - earlier, 0) : 0;

    wait_close(watch, watching, watch->ticks + (uint64_t)earlier);
    watch->unplaced_wait_ticks =
        clamp(watch->unplaced_wait_ticks + interval.waited - earlier - later, 0,
              UNPLACED_MAX_PERIODS * watching->period_ticks);
    watch->unplaced_queued_ticks += interval.queued;
    queued_record(watch, watching, before != SAMPLE_CPU ? &wait_of(watch)->place : &look->place,
                  before == SAMPLE_WAIT ? watch->ticks + (uint64_t)(earlier + interval.queued)
                                        : look->ticks - (uint64_t)(later + interval.ran));
    if (look->place.state != SAMPLE_CPU)
        wait_open(wait_of(watch), look, look->ticks - (uint64_t)later);

    bool is_waiting = look->place.state == SAMPLE_WAIT;
    watching->has_stirred |= before == SAMPLE_WAIT || is_waiting ||
                             interval.waited > watching->period_ticks / NOISE_PARTS;
    watch->kept_cpu = watch->has_looked && interval.turns == 0 && look->place.state == SAMPLE_CPU;
    watch->has_looked = true;
    watch->still_polls = 0;
    watch->ticks = look->ticks;
    watch->cpu_ns = look->cpu_ns;
    watch->schedule = look->schedule;
    watch->active_ticks = MIN(look->active_ticks, look->ticks);
    if (blocked_begin(&watch->blocked, look))
        blocked_note(&watching->noter, watching->directory, watch->thread, &watch->blocked);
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
static uint64_t last_wait_end(const struct watch *watch, const struct watching *watching)
{
    const struct slot *slot = watch->thread->slot;
    uint64_t end_ticks = atomic_load(&slot->end_ticks);
    int64_t ran = ticks_in(watching, watch->cpu_ns, atomic_load(&slot->cpu_ns));
    if (watch->thread->id == watch->thread_id && end_ticks > watch->ticks)
        return MAX(end_ticks - (uint64_t)ran, watch->ticks);
    return watch->ticks + (recorder_now() - watch->ticks) / 2;
}

/* Such a poll is left out whole, so the next look accounts for all the time since the last. */
static bool watch_is_still_on_cpu(const struct watch *watch, const struct watching *watching,
                                  uint64_t cpu_ns)
{
    int64_t elapsed = (int64_t)(recorder_now() - watch->ticks);
    return watch->kept_cpu && elapsed - ticks_in(watching, watch->cpu_ns, cpu_ns) <
                                  watching->period_ticks / NOISE_PARTS;
}

/* Returns false if the thread is gone, or is not to be sampled. */
static bool watch_poll_pinned(struct watch *watch, struct watching *watching)
{
    const struct live_thread *thread = watch->thread;
    if (thread->id != watch->thread_id || !atomic_load(&thread->sampling.is_armed))
        return false;
    uint64_t now_ticks = recorder_now();
    uint64_t cpu_ns = clock_ns(thread_cpu_clock(thread, CPU_CLOCK_EXACT));
    if (cpu_ns == 0)
        return !watch->has_looked;
    if (cpu_ns == watch->cpu_ns && watch_state(watch) != SAMPLE_CPU) {
        watch_extend(watch, now_ticks);
        if (watch_state(watch) == SAMPLE_WAIT)
            blocked_note(&watching->noter, watching->directory, thread, &watch->blocked);
    } else if (!watch_is_still_on_cpu(watch, watching, cpu_ns)) {
        watching->look.schedule = watch->schedule;
        look_take(&watching->look, watching->directory, thread, cpu_ns);
        if (watching->look.sp != 0)
            crash_thread_seen(watch->thread, watching->look.sp);
        watch_settle(watch, watching);
    }
    watching->has_runner |= watch_state(watch) != SAMPLE_WAIT;
    return true;
}

void watch_poll(struct watch *watch, struct watching *watching)
{
    bool is_live = thread_pin(watch->thread);
    if (is_live) {
        is_live = watch_poll_pinned(watch, watching);
        thread_unpin(watch->thread);
    }
    if (!is_live) {
        wait_close(watch, watching, last_wait_end(watch, watching));
        watch->thread = NULL;
    }
}

void watch_end(struct watch *watch, struct watching *watching)
{
    wait_close(watch, watching, watch->ticks);
    watch->thread = NULL;
}
