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
#include "lib/core/sandbox.h"
#include "lib/probes/cpu/handler.h"
#include "lib/probes/offcpu/watch.h"

#include <sched.h>
#include <stdint.h>
#include <sys/param.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <unistd.h>

/* A poll that has to wait for the CPU tends to run just as some thread blocks, and so would see
 * the starts of waits too often. */

enum {
    SHORTEST_SLICE_NS = 100000
};

/* The kernel's struct sched_attr, whose header clashes with libc's. */
struct scheduling {
    uint32_t size_bytes;
    uint32_t policy;
    uint64_t flags;
    int32_t nice;
    uint32_t priority;
    uint64_t runtime_ns;
    uint64_t deadline_ns;
    uint64_t period_ns;
};

/* Asks the kernel to wake the calling thread on time. Needs no privilege, and gains no CPU time. */
static void timer_slack_minimize(void)
{
    /* With slack, the timer would fire together with the program's. */
    prctl(PR_SET_TIMERSLACK, 1);

    /* Since Linux 6.12 a thread that asks for short slices preempts others when it wakes. */
    struct scheduling scheduling = {0};
    if (!sandbox_allows(SYS_sched_setattr) ||
        syscall(SYS_sched_getattr, 0, &scheduling, sizeof scheduling, 0) != 0 ||
        scheduling.policy != SCHED_OTHER)
        return;
    scheduling.runtime_ns = SHORTEST_SLICE_NS;
    syscall(SYS_sched_setattr, 0, &scheduling, 0);
}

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
    struct watch_context watch_context;
    struct watch **busy;    /* as many as the next, and after them */
    struct watch watches[]; /* by the index of the thread's slot */
};

static _Atomic uint64_t wanted_period_ns;
static struct offcpu_sampler *offcpu; /* the service thread's; a fork wipes it */

bool offcpu_configure(uint32_t rate_hz)
{
    uint64_t period_ns = rate_hz != 0 ? 1000000000 / MIN(rate_hz, MAX_RATE_HZ) : 0;
    return atomic_exchange(&wanted_period_ns, period_ns) != period_ns;
}

static void offcpu_map(void)
{
    size_t max_slots = pool_share_bytes(POOL_SLOTS) / sizeof(struct slot);
    if (offcpu == NULL)
        offcpu = recorder_map_private(sizeof *offcpu +
                                      max_slots * (sizeof(struct watch) + sizeof(void *)));
    if (offcpu != NULL)
        offcpu->busy = (struct watch **)&offcpu->watches[max_slots];
}

static void busy_add(struct watch *watch)
{
    if (!watch->is_busy)
        offcpu->busy[offcpu->busy_count++] = watch;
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
        struct watch *watch = &offcpu->watches[thread->slot->index];
        if (watch->thread == thread && watch->thread_id != thread->id)
            watch_poll(watch, &offcpu->watch_context);
        if (watch->thread == NULL) {
            watch_begin(watch, thread, offcpu->since_ticks);
            busy_add(watch);
            offcpu->watch_count = MAX(offcpu->watch_count, (uint32_t)(watch - offcpu->watches) + 1);
        }
        thread_unpin(thread);
    }
}

static bool watch_stays_busy(struct watch *watch)
{
    if (watch->thread != NULL)
        watch_poll(watch, &offcpu->watch_context);
    return watch->thread != NULL && watch->still_polls < IDLE_AFTER_POLLS;
}

static void busy_poll(void)
{
    uint32_t kept = 0;
    for (uint32_t i = 0; i < offcpu->busy_count; i++) {
        struct watch *watch = offcpu->busy[i];
        watch->is_busy = watch_stays_busy(watch);
        if (watch->is_busy)
            offcpu->busy[kept++] = watch;
    }
    offcpu->busy_count = kept;
}

static void idle_poll(void)
{
    uint64_t polls_left = MAX(IDLE_POLLS_MIN, offcpu->pause_ns / IDLE_POLL_NS);
    for (uint32_t i = 0; i < offcpu->watch_count && polls_left > 0; i++) {
        offcpu->next_idle = (offcpu->next_idle + 1) % offcpu->watch_count;
        struct watch *watch = &offcpu->watches[offcpu->next_idle];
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
    struct watch_context *watch_context = &offcpu->watch_context;
    watch_context->ticks_per_ns = (double)recorder_ticks_in(1000000000) / 1e9;
    watch_context->period_ticks = (int64_t)((double)offcpu->pause_ns * watch_context->ticks_per_ns);
    watch_context->has_changed = false;
    watch_context->has_runner = false;

    uint64_t now_ticks = recorder_now();
    uint32_t armed_count = atomic_load(&sampling.armed_count);
    if (armed_count != offcpu->armed_count)
        threads_adopt();
    offcpu->armed_count = armed_count;
    offcpu->since_ticks = now_ticks;
    busy_poll();
    idle_poll();

    uint64_t cost_ns = clock_ns(CLOCK_THREAD_CPUTIME_ID) - cpu_before_ns;
    offcpu->round_cost_ns = (7 * offcpu->round_cost_ns + cost_ns) / 8;
}

/* Pauses vary by half either way, so that they cannot lock to a periodic pattern in the program. */
static void round_schedule(uint64_t period_ns, uint64_t now_ns)
{
    if (offcpu->watch_context.has_changed)
        offcpu->last_stirred_ns = now_ns;
    uint64_t most_ns = offcpu->watch_context.has_runner ? RUNNING_PAUSE_MAX_PERIODS * period_ns
                                                        : ASLEEP_PAUSE_MAX_NS;
    uint64_t calm_ns = MIN((now_ns - offcpu->last_stirred_ns) / CALM_PAUSE_PARTS, most_ns);
    uint64_t paid_ns = period_ns * offcpu->round_cost_ns / ROUND_ALLOWANCE_NS;
    offcpu->pause_ns = MAX(period_ns, MAX(calm_ns, paid_ns));
    offcpu->random = offcpu->random * UINT64_C(6364136223846793005) + 1;
    offcpu->next_round_ns =
        now_ns + offcpu->pause_ns / 2 + (offcpu->random >> 24) % offcpu->pause_ns;
}

static bool offcpu_start(int directory, uint64_t period_ns)
{
    offcpu_map();
    if (directory < 0 || offcpu == NULL) {
        catalogue_notice(directory < 0 ? "Waits were not sampled: that needs /proc and close_range."
                                       : "Waits were not sampled: there was no memory for that.");
        return false;
    }
    if (!wait_log_open(&offcpu->watch_context.log)) {
        catalogue_notice_no_room("Waits were not sampled, for lack of room in the region");
        return false;
    }
    timer_slack_minimize();
    uint64_t now_ns = clock_ns(CLOCK_MONOTONIC);
    offcpu->is_running = true;
    offcpu->watch_context.absences = (struct absence_finder){0};
    offcpu->since_ticks = recorder_now();
    offcpu->armed_count = atomic_load(&sampling.armed_count) - 1;
    offcpu->watch_context.directory = directory;
    offcpu->random = recorder.region->identity.region_id;
    offcpu->last_stirred_ns = now_ns;
    round_schedule(period_ns, now_ns);
    return true;
}

void offcpu_finish(void)
{
    if (offcpu == NULL || !offcpu->is_running)
        return;
    for (uint32_t i = 0; i < offcpu->watch_count; i++) {
        if (offcpu->watches[i].thread != NULL)
            watch_end(&offcpu->watches[i], &offcpu->watch_context);
    }
    observation_close_files(&offcpu->watch_context.observation);
    offcpu->is_running = false;
}

uint64_t offcpu_serve(int directory)
{
    uint64_t period_ns = atomic_load(&wanted_period_ns);
    if (period_ns == 0) {
        offcpu_finish();
        return UINT64_MAX;
    }
    if ((offcpu == NULL || !offcpu->is_running) && !offcpu_start(directory, period_ns))
        return UINT64_MAX;

    uint64_t now_ns = clock_ns(CLOCK_MONOTONIC);
    if (now_ns >= offcpu->next_round_ns) {
        round_run();
        now_ns = clock_ns(CLOCK_MONOTONIC);
        round_schedule(period_ns, now_ns);
    }
    return offcpu->next_round_ns - now_ns;
}

void offcpu_before_sleep(void)
{
    if (offcpu != NULL && offcpu->is_running)
        absence_before_sleep(&offcpu->watch_context.absences);
}

void offcpu_after_sleep(uint64_t timeout_ns)
{
    if (offcpu != NULL && offcpu->is_running)
        absence_after_sleep(&offcpu->watch_context.absences, timeout_ns);
}
