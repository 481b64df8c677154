/* Snapshot triggers: the signal, the watchdog for overdue zones, and the program's own calls.
 * Triggers can run in a signal handler.
 *
 * One trigger is pending at a time. Whoever moves the stage to STAGE_BUSY owns it.
 */
#include "lib/runtime/snapshots.h"

#include "common/format/entries.h"
#include "common/region/state_dump.h"
#include "lib/core/catalogue.h"
#include "lib/core/registry.h"
#include "lib/core/sites.h"
#include "lib/core/status.h"
#include "lib/runtime/snapshot_file.h"

#include <tacho/control.h>
#include <tacho/snapshots.h>

#include <errno.h>
#include <limits.h>
#include <signal.h>
#include <sys/param.h>

/* The signal that asks for a snapshot. */

static int taken;
static struct sigaction action_before;

static void on_signal(int signal)
{
    snapshots_trigger((struct trigger_entry){.kind = TRIGGER_SIGNAL, .signal = (uint64_t)signal});
}

/* A handler that the program has put in its place stays. */
static void signal_give_back(void)
{
    struct sigaction current;
    if (taken != 0 && sigaction(taken, NULL, &current) == 0 && current.sa_handler == on_signal)
        sigaction(taken, &action_before, NULL);
    taken = 0;
}

/* Takes the signal, unless the program handles it, and gives back the one taken before. 0 is none.
 * Under the profiler's lock. */
static void snapshot_signal_configure(int signal, int sampler_signal)
{
    if (signal == taken)
        return;
    signal_give_back();
    if (signal == 0 || sigaction(signal, NULL, &action_before) != 0)
        return;
    if (signal == sampler_signal ||
        (action_before.sa_handler != SIG_DFL && action_before.sa_handler != SIG_IGN)) {
        catalogue_notice("snapshot_signal= was ignored, because the program or the sampler uses "
                         "that signal; choose another.");
        return;
    }
    struct sigaction action = {.sa_handler = on_signal, .sa_flags = SA_RESTART};
    if (sigaction(signal, &action, NULL) == 0)
        taken = signal;
}

/* Finds zones and requests that have passed their budget and are still open. */

struct search {
    uint64_t since_ticks;
    uint64_t deadline_ticks; /* of the zone found; at first, now */
    struct open_zone_entry zone;
};

static void consider(void *state, const struct open_zone_entry *zone)
{
    struct search *search = state;
    uint64_t ticks = zone->site < SITE_ID_LIMIT ? budget_ticks((uint32_t)zone->site) : 0;
    uint64_t deadline_ticks;
    if (ticks == 0 || __builtin_add_overflow(zone->start_ticks, ticks, &deadline_ticks) ||
        deadline_ticks <= search->since_ticks || deadline_ticks >= search->deadline_ticks)
        return;
    search->deadline_ticks = deadline_ticks;
    search->zone = *zone;
}

/* Gives the one that passed it first, of those that did so after `since_ticks`. */
static bool watchdog_check(uint64_t since_ticks, struct open_zone_entry *zone)
{
    struct search search = {.since_ticks = since_ticks, .deadline_ticks = recorder_now()};
    struct region_view view;
    struct buffer open_zones = {0};
    if (view_init(&view, recorder.region, recorder.region->size_bytes))
        state_dump_open_zones(&view, &open_zones);
    struct cursor rest = cursor_make(open_zones.data, open_zones.size);
    for (struct open_zone_entry entry; open_zone_entry_get(&rest, &entry);)
        consider(&search, &entry);
    buffer_free(&open_zones);
    *zone = search.zone;
    return zone->site != 0;
}

enum stage {
    STAGE_IDLE,
    STAGE_BUSY,
    STAGE_PENDING
};

enum {
    REASON_BYTES = 256,
    WATCH_PAUSE_NS = 5000000,
    SEARCH_COST_FACTOR = 200, /* the search for overdue zones takes at most 0.5% of a core */
    FINISH_WAIT_S = 5,
};

/* In memory that fork wipes. */
static struct snapshots {
    _Atomic bool is_on;
    _Atomic bool at_exit;
    _Atomic uint64_t before_ns;
    _Atomic uint64_t after_ns;
    _Atomic uint64_t interval_ns;
    _Atomic uint64_t disk_bytes;

    _Atomic uint32_t stage;
    _Atomic uint32_t is_finishing;
    _Atomic bool has_exited;
    _Atomic uint64_t skipped;
    _Atomic uint64_t written_ns; /* when the last snapshot was; 0 before the first */
    _Atomic uint64_t written_ticks;
    _Atomic uint64_t caught_start_ticks; /* of the last zone that was found overdue */

    /* The pending trigger. */
    struct trigger_entry trigger;
    char reason[REASON_BYTES];
    _Atomic uint64_t due_ns;
    _Atomic uint64_t last_tickets[CHANNEL_COUNT];

    uint64_t next_search_ns; /* the service thread's */
} * _Atomic snapshots;

void snapshots_configure(const struct settings *settings)
{
    if (snapshots == NULL) {
        snapshot_folder_locate();
        snapshots = recorder_allocate_private(sizeof *snapshots);
    }
    if (snapshots == NULL)
        return;
    const struct snapshot_settings *chosen = &settings->snapshot;
    if (chosen->disk_bytes != 0)
        snapshots->disk_bytes = chosen->disk_bytes;
    snapshots->at_exit = chosen->at_exit;
    snapshots->before_ns = chosen->before_ns;
    snapshots->after_ns = chosen->after_ns;
    snapshots->interval_ns = chosen->interval_ns;
    snapshots->is_on = settings->on && chosen->disk_bytes != 0;
    snapshot_signal_configure(settings->on ? chosen->signal : 0, settings->signal);
}

static _Atomic bool is_called; /* by the program, in this process or one that forked it */

bool snapshots_are_wanted(const struct settings *settings)
{
    bool is_wanted =
        settings->snapshot.signal != 0 || settings->snapshot.at_exit || atomic_load(&is_called);
    for (size_t i = 0; i < settings->rule_count; i++)
        is_wanted |= settings->rules[i].values.budget_ns != 0;
    return is_wanted && settings->snapshot.disk_bytes != 0;
}

bool snapshots_are_called(void)
{
    return atomic_load(&is_called) && snapshots != NULL && snapshots->is_on;
}

void snapshots_expect_calls(void)
{
    atomic_store(&is_called, true);
}

static bool stage_claim(uint32_t expected)
{
    return snapshots->stage == expected &&
           atomic_compare_exchange_strong(&snapshots->stage, &expected, STAGE_BUSY);
}

static uint64_t next_allowed_ns(void)
{
    return snapshots->written_ns != 0 ? snapshots->written_ns + snapshots->interval_ns : 0;
}

static void pending_set(struct trigger_entry trigger, uint64_t now_ns)
{
    size_t length = MIN(trigger.reason.left, sizeof snapshots->reason);
    if (length > 0)
        memcpy(snapshots->reason, trigger.reason.at, length);
    trigger.reason = cursor_make(snapshots->reason, length);
    if (trigger.ticks == 0)
        trigger.ticks = recorder_now();
    snapshots->trigger = trigger;
    snapshots->due_ns = now_ns + snapshots->after_ns;
    for (int channel = 0; channel < CHANNEL_COUNT; channel++) {
        const struct ring *ring = &recorder.region->rings[channel];
        uint64_t room = MIN(ring->max_blocks, snapshots->disk_bytes / ring->block_bytes);
        snapshots->last_tickets[channel] = ring->next_ticket + room / 4;
    }
    snapshots->stage = STAGE_PENDING;
}

bool snapshots_trigger(struct trigger_entry trigger)
{
    if (snapshots == NULL || !snapshots->is_on)
        return false;
    /* A signal's sender cannot be told of a refusal, so its trigger is deferred instead. */
    uint64_t now_ns = clock_ns(CLOCK_MONOTONIC);
    bool is_early = now_ns < next_allowed_ns() && trigger.kind != TRIGGER_SIGNAL;
    if (is_early || !stage_claim(STAGE_IDLE)) {
        atomic_fetch_add_explicit(&snapshots->skipped, 1, memory_order_relaxed);
        return false;
    }
    int saved_errno = errno;
    pending_set(trigger, now_ns);
    recorder_wake_service();
    errno = saved_errno;
    return true;
}

static struct trigger_entry budget_trigger(uint64_t thread_id, uint32_t site, uint64_t start_ticks)
{
    return (struct trigger_entry){
        .kind = TRIGGER_BUDGET,
        .ticks = start_ticks + budget_ticks(site),
        .thread_id = thread_id,
        .site = site,
        .zone_start_ticks = start_ticks,
        .budget_ns = budget_ns(site),
    };
}

/* One that was caught while it ran is not a second trigger when it ends. */
void snapshots_over_budget(uint64_t thread_id, uint32_t site, uint64_t start_ticks)
{
    if (snapshots != NULL && snapshots->caught_start_ticks != start_ticks)
        snapshots_trigger(budget_trigger(thread_id, site, start_ticks));
}

/* A zone that was already overdue in the last snapshot gets no other, however long it hangs. */
static void overdue_search(void)
{
    struct open_zone_entry zone;
    if (!watchdog_check(snapshots->written_ticks, &zone))
        return;
    struct trigger_entry trigger =
        budget_trigger(zone.thread_id, (uint32_t)zone.site, zone.start_ticks);
    trigger.was_running = true;
    snapshots->caught_start_ticks = zone.start_ticks;
    snapshots_trigger(trigger);
}

/* The caller owns the stage, and gives it up by this. */
static void snapshot_write(struct trigger_entry trigger, bool has_ended)
{
    uint64_t anchor_ticks =
        trigger.kind == TRIGGER_BUDGET ? trigger.zone_start_ticks : trigger.ticks;
    uint64_t started_ticks = MIN(recorder.region->identity.started.ticks, anchor_ticks);
    trigger.from_ticks =
        anchor_ticks - MIN(recorder_ticks_in(snapshots->before_ns), anchor_ticks - started_ticks);
    trigger.skipped = atomic_exchange(&snapshots->skipped, 0);
    snapshots->written_ticks = recorder_now();
    status_update();
    snapshot_folder_add(&trigger, has_ended, snapshots->disk_bytes);
    snapshots->written_ns = clock_ns(CLOCK_MONOTONIC);
    snapshots->stage = STAGE_IDLE;
}

/* The post-trigger window ends early if it is about to push the pre-trigger history out of the
 * ring or the file. */
static bool pending_is_due(uint64_t now_ns)
{
    bool is_due = now_ns >= snapshots->due_ns;
    for (int channel = 0; channel < CHANNEL_COUNT; channel++)
        is_due |= recorder.region->rings[channel].next_ticket > snapshots->last_tickets[channel];
    return is_due && now_ns >= next_allowed_ns();
}

static bool wants_exit_snapshot(void)
{
    return snapshots->is_on && snapshots->at_exit && !snapshots->has_exited &&
           recorder.region->ending == ENDING_EXIT;
}

static void finish_here(void)
{
    if (stage_claim(STAGE_PENDING))
        snapshot_write(snapshots->trigger, recorder.region->ending == ENDING_EXIT);
    if (wants_exit_snapshot() && stage_claim(STAGE_IDLE)) {
        snapshots->has_exited = true;
        snapshot_write((struct trigger_entry){.kind = TRIGGER_EXIT, .ticks = recorder_now()}, true);
    }
}

void snapshots_flush(void)
{
    if (snapshots == NULL)
        return;
    finish_here();
    snapshots->is_finishing = false;
    futex_wake(&snapshots->is_finishing, INT_MAX);
}

uint64_t snapshots_serve(void)
{
    if (snapshots == NULL)
        return UINT64_MAX;
    if (snapshots->is_finishing)
        snapshots_flush();

    uint64_t now_ns = clock_ns(CLOCK_MONOTONIC);
    if (budgets_are_used() && snapshots->is_on && snapshots->stage == STAGE_IDLE &&
        now_ns >= MAX(next_allowed_ns(), snapshots->next_search_ns)) {
        uint64_t cpu_ns = clock_ns(CLOCK_THREAD_CPUTIME_ID);
        overdue_search();
        cpu_ns = clock_ns(CLOCK_THREAD_CPUTIME_ID) - cpu_ns;
        snapshots->next_search_ns = now_ns + SEARCH_COST_FACTOR * cpu_ns;
    }
    if (snapshots->stage == STAGE_PENDING && pending_is_due(now_ns) && stage_claim(STAGE_PENDING))
        snapshot_write(snapshots->trigger, false);
    return snapshots->stage == STAGE_IDLE ? UINT64_MAX : WATCH_PAUSE_NS;
}

bool snapshots_are_idle(void)
{
    return snapshots == NULL ||
           (snapshots->stage == STAGE_IDLE && !(budgets_are_used() && snapshots->is_on));
}

void snapshots_finish(bool may_write, bool (*service_is_running)(void))
{
    if (snapshots == NULL || (snapshots->stage == STAGE_IDLE && !wants_exit_snapshot()))
        return;
    if (!service_is_running()) {
        if (may_write)
            finish_here();
        return;
    }
    /* A disk that hangs must not keep the process from ending, nor be waited for twice. */
    if (atomic_exchange(&snapshots->is_finishing, true))
        return;
    recorder_wake_service();
    uint64_t end_ns = clock_ns(CLOCK_MONOTONIC) + FINISH_WAIT_S * UINT64_C(1000000000);
    while (snapshots->is_finishing && service_is_running() && clock_ns(CLOCK_MONOTONIC) < end_ns)
        futex_wait(&snapshots->is_finishing, true, WATCH_PAUSE_NS);
}

bool tacho_snapshot(const char *reason)
{
    const struct live_thread *thread = tacho_is_active() ? thread_current() : NULL;
    /* Before the service thread starts, which can take a while. */
    uint64_t ticks = thread != NULL ? recorder_now() : 0;
    snapshots_expect_calls();
    if (thread != NULL)
        recorder.hooks->safe_point(SAFE_POINT_WAIT);
    return snapshots_trigger((struct trigger_entry){
        .kind = TRIGGER_CALL,
        .ticks = ticks,
        .thread_id = thread != NULL ? mount_id(thread) : 0,
        .reason = cursor_make(reason, reason != NULL ? strnlen(reason, REASON_BYTES) : 0),
    });
}
