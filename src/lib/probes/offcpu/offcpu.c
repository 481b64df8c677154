/* Decides which threads to poll, and when.
 *
 * Threads that have run lately are polled in every round. The idle ones take turns, a few to a
 * round, so a round costs no more for a thousand of them than for twenty. Rounds are spaced out
 * when they cost more than their allowance, and while nothing changes.
 */
#include "lib/probes/offcpu/offcpu.h"

#include "lib/core/area.h"
#include "lib/core/catalogue.h"
#include "lib/core/registry.h"
#include "lib/probes/cpu/handler.h"
#include "lib/probes/offcpu/timer_slack.h"
#include "lib/probes/offcpu/watch.h"

#include <sys/param.h>

enum {
    MAX_RATE_HZ = 1000,
    ROUND_ALLOWANCE_NS = 100000, /* of CPU time, for each period */
    IDLE_AFTER_POLLS = 32,
    IDLE_POLLS_MIN = 16,   /* in a round */
    IDLE_POLL_NS = 250000, /* a longer pause earns one more for each of these */
    /* While no thread begins or ends a wait, the pause grows to a part of that time. */
    CALM_PAUSE_PARTS = 16,
    RUNNING_PAUSE_MAX_PERIODS = 4,
    ASLEEP_PAUSE_MAX_NS = 10000000,
};

struct offcpu_sampler {
    bool is_running;
    uint64_t since_ticks; /* the start of the last round */
    uint64_t next_round_ns;
    uint64_t pause_ns;
    uint64_t last_stirred_ns;
    uint64_t round_cost_ns; /* smoothed */
    uint64_t random;
    uint32_t armed_count; /* the sampler's, when new threads were last looked for */
    uint32_t watch_count;
    uint32_t next_idle;
    uint32_t busy_count;
    struct watching watching;
    struct watch **busy;    /* as many as the next, and after them */
    struct watch watches[]; /* by the index of the thread's slot */
};

static _Atomic uint64_t wanted_period_ns;
static struct offcpu_sampler *wall; /* the service thread's; a fork wipes it */

bool offcpu_configure(uint32_t rate_hz)
{
    uint64_t period_ns = rate_hz != 0 ? 1000000000 / MIN(rate_hz, MAX_RATE_HZ) : 0;
    return atomic_exchange(&wanted_period_ns, period_ns) != period_ns;
}

static void offcpu_map(void)
{
    size_t max_slots = pool_share_bytes(POOL_SLOTS) / sizeof(struct slot);
    if (wall == NULL)
        wall = recorder_map_private(sizeof *wall +
                                    max_slots * (sizeof(struct watch) + sizeof(void *)));
    if (wall != NULL)
        wall->busy = (struct watch **)&wall->watches[max_slots];
}

static void busy_add(struct watch *watch)
{
    if (!watch->is_busy)
        wall->busy[wall->busy_count++] = watch;
    watch->is_busy = true;
}

static void threads_adopt(void)
{
    uint32_t position = 0;
    for (struct live_thread *thread; (thread = registry_pin_next(&position, 0)) != NULL;) {
        if (!atomic_load(&thread->sampling.is_armed)) {
            thread_unpin(thread);
            continue;
        }
        struct watch *watch = &wall->watches[thread->slot->index];
        if (watch->thread == thread && watch->thread_id != thread->id)
            watch_poll(watch, &wall->watching);
        if (watch->thread == NULL) {
            watch_begin(watch, thread, wall->since_ticks);
            busy_add(watch);
            wall->watch_count = MAX(wall->watch_count, (uint32_t)(watch - wall->watches) + 1);
        }
        thread_unpin(thread);
    }
}

static bool watch_stays_busy(struct watch *watch)
{
    if (watch->thread != NULL)
        watch_poll(watch, &wall->watching);
    return watch->thread != NULL && watch->still_polls < IDLE_AFTER_POLLS;
}

static void busy_poll(void)
{
    uint32_t kept = 0;
    for (uint32_t i = 0; i < wall->busy_count; i++) {
        struct watch *watch = wall->busy[i];
        watch->is_busy = watch_stays_busy(watch);
        if (watch->is_busy)
            wall->busy[kept++] = watch;
    }
    wall->busy_count = kept;
}

static void idle_poll(void)
{
    uint64_t polls_left = MAX(IDLE_POLLS_MIN, wall->pause_ns / IDLE_POLL_NS);
    for (uint32_t i = 0; i < wall->watch_count && polls_left > 0; i++) {
        wall->next_idle = (wall->next_idle + 1) % wall->watch_count;
        struct watch *watch = &wall->watches[wall->next_idle];
        if (watch->thread == NULL || watch->is_busy)
            continue;
        polls_left--;
        if (watch_stays_busy(watch))
            busy_add(watch);
    }
}

static void round_run(void)
{
    uint64_t cpu_before_ns = clock_ns(CLOCK_THREAD_CPUTIME_ID);
    struct watching *watching = &wall->watching;
    watching->ticks_per_ns = (double)recorder_ticks_in(1000000000) / 1e9;
    watching->period_ticks = (int64_t)((double)wall->pause_ns * watching->ticks_per_ns);
    watching->has_stirred = false;
    watching->has_runner = false;

    uint64_t now_ticks = recorder_now();
    uint32_t armed_count = atomic_load(&sampling.armed_count);
    if (armed_count != wall->armed_count)
        threads_adopt();
    wall->armed_count = armed_count;
    wall->since_ticks = now_ticks;
    busy_poll();
    idle_poll();

    uint64_t cost_ns = clock_ns(CLOCK_THREAD_CPUTIME_ID) - cpu_before_ns;
    wall->round_cost_ns = (7 * wall->round_cost_ns + cost_ns) / 8;
}

/* Pauses vary by half either way, so that they cannot lock to a rhythm of the program's. */
static void round_schedule(uint64_t period_ns, uint64_t now_ns)
{
    if (wall->watching.has_stirred)
        wall->last_stirred_ns = now_ns;
    uint64_t most_ns =
        wall->watching.has_runner ? RUNNING_PAUSE_MAX_PERIODS * period_ns : ASLEEP_PAUSE_MAX_NS;
    uint64_t calm_ns = MIN((now_ns - wall->last_stirred_ns) / CALM_PAUSE_PARTS, most_ns);
    uint64_t paid_ns = period_ns * wall->round_cost_ns / ROUND_ALLOWANCE_NS;
    wall->pause_ns = MAX(period_ns, MAX(calm_ns, paid_ns));
    wall->random = wall->random * UINT64_C(6364136223846793005) + 1;
    wall->next_round_ns = now_ns + wall->pause_ns / 2 + (wall->random >> 24) % wall->pause_ns;
}

static bool offcpu_start(int directory, uint64_t period_ns)
{
    offcpu_map();
    if (directory < 0 || wall == NULL || !wait_log_open(&wall->watching.log)) {
        catalogue_notice(
            "Waits were not sampled: that needs /proc, close_range and room in size=.");
        return false;
    }
    timer_slack_minimize();
    uint64_t now_ns = clock_ns(CLOCK_MONOTONIC);
    wall->is_running = true;
    wall->since_ticks = recorder_now();
    wall->armed_count = atomic_load(&sampling.armed_count) - 1;
    wall->watching.directory = directory;
    wall->random = recorder.region->identity.region_id;
    wall->last_stirred_ns = now_ns;
    round_schedule(period_ns, now_ns);
    return true;
}

void offcpu_finish(void)
{
    if (wall == NULL || !wall->is_running)
        return;
    for (uint32_t i = 0; i < wall->watch_count; i++) {
        if (wall->watches[i].thread != NULL)
            watch_end(&wall->watches[i], &wall->watching);
    }
    wall->is_running = false;
}

uint64_t offcpu_serve(int directory)
{
    uint64_t period_ns = atomic_load(&wanted_period_ns);
    if (period_ns == 0) {
        offcpu_finish();
        return UINT64_MAX;
    }
    if ((wall == NULL || !wall->is_running) && !offcpu_start(directory, period_ns))
        return UINT64_MAX;

    uint64_t now_ns = clock_ns(CLOCK_MONOTONIC);
    if (now_ns >= wall->next_round_ns) {
        round_run();
        now_ns = clock_ns(CLOCK_MONOTONIC);
        round_schedule(period_ns, now_ns);
    }
    return wall->next_round_ns - now_ns;
}
