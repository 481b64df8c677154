/* Starting, stopping and changing settings, and the same again in a forked child.
 *
 * The profiler's lock orders all of these, and comes before the registry's. It lives in memory that
 * fork wipes, so nothing needs to be locked around a fork.
 */
#include "common/proc/ids.h"
#include "common/settings/syntax.h"
#include "lib/core/catalogue.h"
#include "lib/core/fiber.h"
#include "lib/core/lock.h"
#include "lib/core/own_stack.h"
#include "lib/core/recorder.h"
#include "lib/core/registry.h"
#include "lib/core/sandbox.h"
#include "lib/core/sites.h"
#include "lib/core/sparse.h"
#include "lib/core/stacks.h"
#include "lib/core/status.h"
#include "lib/core/supervision.h"
#include "lib/core/thread.h"
#include "lib/core/unwind/debug_tables.h"
#include "lib/probes/cpu/claims.h"
#include "lib/probes/cpu/sampler.h"
#include "lib/probes/crash/handler.h"
#include "lib/probes/heap_sources.h"
#include "lib/probes/offcpu/account.h"
#include "lib/probes/offcpu/offcpu.h"
#include "lib/probes/streams/traffic.h"
#include "lib/probes/timed_calls.h"
#include "lib/probes/usage.h"
#include "lib/probes/waiters.h"
#include "lib/runtime/host.h"
#include "lib/runtime/identity.h"
#include "lib/runtime/interpreters.h"
#include "lib/runtime/periodic.h"
#include "lib/runtime/presence.h"
#include "lib/runtime/region_file.h"
#include "lib/runtime/runtime.h"
#include "lib/runtime/safe_point.h"
#include "lib/runtime/service.h"
#include "lib/runtime/snapshots.h"
#include "lib/runtime/state.h"
#include "lib/runtime/upkeep.h"

#include <tacho/control.h>

#include <errno.h>
#include <inttypes.h>
#include <pthread.h>
#include <stdarg.h>
#include <stdio.h>
#include <sys/param.h>

/* Records the settings that change during a recording. Under the profiler's lock.
 *
 * Changes go in the catalogue, because what they explain can outlive any record in a ring.
 */

enum {
    NOTICE_BYTES = 1024,
    MAX_SPENT_BYTES = 32768
};

static size_t spent_bytes;

/* For a new region. */
static void changes_reset(void)
{
    spent_bytes = 0;
}

/* Tells the reader how the settings just published differ from those before them. */
static void changes_record(void)
{
    const struct region_header *region = recorder.region;
    uint64_t count = atomic_load(&region->settings_count);
    uint64_t age_ms = (clock_ns(CLOCK_MONOTONIC) - region->identity.started.monotonic_ns) / 1000000;

    char text[NOTICE_BYTES];
    struct line line = {.text = text, .capacity = sizeof text};
    line_add(&line, "Process %u changed its settings after %" PRIu64 ".%03" PRIu64 " s: ",
             region->identity.pid, age_ms / 1000, age_ms % 1000);
    size_t start = line.length;
    settings_describe_change(region->settings[(count - 1) % 2], region->settings[count % 2], &line);
    if (line.length == start)
        return;
    line_add(&line, ".");

    spent_bytes += MIN(line.length, sizeof text);
    bool has_room = spent_bytes <= MIN(region->catalogue.size_bytes / 8, MAX_SPENT_BYTES);
    catalogue_notice(has_room ? text : "Settings changed more often than is listed here.");
}

static struct wiped {
    struct lock lock;
    bool has_tried_region;
    _Atomic bool could_use_thread; /* the settings allow one, and it has not been tried */
    _Atomic bool needs_thread;     /* even with a supervisor */
    _Atomic bool needs_thread_or_supervisor;
    uint32_t aside_count; /* calls in progress for which Tacho's threads have left */
} * wiped;

/* A change is parsed into the copy that is not in force, so a failure or a fork never meets half of
 * one. */
static struct settings settings_copies[2] BULKY;
static struct settings *settings = &settings_copies[0];

static char last_error[SETTINGS_ERROR_BYTES] BULKY;

/* Set while the service thread applies a request. It cannot stop itself, and is not recorded. */
static bool is_serving;

/* Cleared while one of the program's threads applies a request where pthread_create is not safe. */
static bool point_allows_thread = true;

enum change {
    CHANGE_START, /* switches the recorder on, unless the text says `off` */
    CHANGE_QUIET, /* is not worth a notice */
    CHANGE_SET,   /* of a recorder that runs; refuses what cannot take effect */
};

static void on_unseen_fork(void);

static void on_thread_changed(struct live_thread *thread)
{
    sampler_update(thread);
    if (!thread->is_recorded)
        crash_thread_seen(thread, 0);
}

static void on_crash(void)
{
    const struct live_thread *thread = registry_check_pointer(thread_self);
    if (thread != NULL && thread->slot != NULL)
        atomic_store(&thread->slot->sampling.ends_process, true);
    region_file_rescue();
}

static void on_thread_exited(void)
{
    waiter_abandon();
    presence_thread_exited();
}

static const struct recorder_hooks hooks = {
    .forked = on_unseen_fork,
    .thread_changed = on_thread_changed,
    .fiber_restore = mount_restore_fiber,
    .fiber_leave = mount_leave,
    .crashed = on_crash,
    .thread_seen = crash_thread_seen,
    .safe_point = safe_point_pass,
    .stray_signal = claims_receive,
    .await_service = service_await_round,
    .thread_exited = on_thread_exited,
    .over_budget = snapshots_over_budget,
};

static void filter_visitor(struct live_thread *thread, void *state)
{
    (void)state;
    thread_filter(thread);
}

/* What the supervisor cannot do: write snapshots, apply filters to threads that take no samples,
 * send a signal that would kill if it came late, and take requests where no timer runs. */
static bool settings_need_thread(void)
{
    return snapshots_are_wanted(settings) || strcmp(settings->sample_threads, "*") != 0 ||
           strcmp(settings->marker_threads, "*") != 0 ||
           (settings->signal != SIGURG && sampler_rate_is_fast(settings->rate_hz)) ||
           (settings->rate_hz == 0 && sampler_signal() == 0);
}

/* What a process cannot do at safe points, however few threads it has. */
static bool settings_need_thread_or_supervisor(void)
{
    /* The rate is then tacho run's choice, and a sandbox like Chromium's insists on one thread. */
    static bool forgoes_rate; /* also in a forked child that the run cannot reach */
    forgoes_rate |= host_began_namespace() && region_file_is_collected();
    return settings->service == CHOICE_ON || settings->wall == CHOICE_ON ||
           (sampler_rate_is_fast(settings->rate_hz) && !forgoes_rate) || !host_calls_wrappers() ||
           (region_file_needs_holder() && !host_began_namespace());
}

static bool thread_is_required(bool is_supervised)
{
    return atomic_load(&wiped->needs_thread) || snapshots_are_called() ||
           (!is_supervised && atomic_load(&wiped->needs_thread_or_supervisor));
}

static bool thread_is_wanted(bool is_supervised)
{
    return thread_is_required(is_supervised) || (!is_supervised && host_has_room_for_thread());
}

static void sampler_enact(bool wants_events, bool has_service, bool is_supervised)
{
    enum clock_holder holder = has_service ? CLOCK_HOLDER_SERVICE : CLOCK_HOLDER_NONE;
    if (!has_service && is_supervised && settings->signal == SIGURG)
        holder = CLOCK_HOLDER_SUPERVISOR;
    uint32_t rate_hz = wants_events ? settings->rate_hz : 0;
    bool may_use_timers =
        sampler_signal() != 0 || (settings->rate_hz != 0 && !settings->totals_only);
    if (!sandbox_meets(NEED_SAMPLING))
        sampler_configure(0, 0, CLOCK_HOLDER_NONE);
    else if (rate_hz == 0 && settings->on && !has_service && may_use_timers)
        sampler_listen(settings->signal);
    else
        sampler_configure(rate_hz, settings->signal, holder);
    atomic_store(&recorder.region->takes_requests,
                 settings->on && (wants_events || sampler_signal() != 0));
}

static void usage_enact(bool wants_events, bool has_service, bool is_supervised)
{
    bool is_alone = !has_service && !is_supervised && !host_has_threads();
    if (usage_configure(wants_events && settings->service ? settings->usage_ns : 0, is_alone) &&
        has_service)
        recorder_wake_service();
}

static void settings_enact(bool may_start_thread)
{
    bool is_recording = settings->on && !settings->paused;
    bool wants_events = is_recording && !settings->totals_only;
    bool is_aside = wiped->aside_count != 0 || !sandbox_meets(NEED_THREAD);
    bool allows_service = settings->on && settings->service && !settings->totals_only && !is_aside;
    bool is_supervised = region_file_is_supervised();
    atomic_store(&wiped->needs_thread, settings_need_thread());
    atomic_store(&wiped->needs_thread_or_supervisor, settings_need_thread_or_supervisor());
    bool wants_service = allows_service && (service_is_running() ||
                                            (may_start_thread && thread_is_wanted(is_supervised)));
    atomic_store(&recorder.is_totals_only, settings->totals_only);
    crash_handler_configure(settings->on && settings->crashes && sandbox_meets(NEED_CRASH_HANDLER));
    sites_configure(settings);
    stacks_configure(settings);
    snapshots_configure(settings);
    timed_calls_configure(settings, wants_events, host_is_preloaded());
    traffic_configure(settings, wants_events);
    heap_configure(settings, wants_events, may_start_thread);
    thread_filters_configure(settings);
    registry_visit(filter_visitor, NULL);
    status_publish_settings(settings);
    if (settings->on && settings->paused)
        catalogue_notice(PAUSED_NOTICE);
    recorder_set_gate((is_recording ? TACHO_GATE_ZONES_ : 0) |
                      (wants_events ? TACHO_GATE_MARKERS_ : 0));
    if (settings->on && !is_serving)
        thread_current();

    bool has_service = is_serving || (wants_service && service_start());
    region_hold_settle(has_service);
    atomic_store(&recorder.region->mailbox.is_served, has_service);
    if (wants_service && !has_service)
        catalogue_notice("Tacho could not start its own thread, so some threads may be missing.");
    if (!has_service && service_is_running()) {
        sampler_configure(0, 0, CLOCK_HOLDER_NONE);
        service_stop();
    }
    atomic_store(&wiped->could_use_thread,
                 allows_service && !wants_service &&
                     (may_start_thread || is_supervised || !point_allows_thread));
    sampler_enact(wants_events, has_service, is_supervised);
    atomic_store(&wiped->needs_thread, settings_need_thread());
    if (is_supervised && allows_service && !has_service && !settings_need_thread() &&
        settings->wall && settings->rate_hz != 0)
        atomic_store(&recorder.region->supervision.lacks_waits, true);
    if (offcpu_configure(wants_events && settings->wall ? settings->rate_hz : 0) && has_service)
        recorder_wake_service();
    account_configure(
        wants_events && settings->wall && !has_service && !is_supervised ? settings->rate_hz : 0);
    usage_enact(wants_events, has_service, is_supervised);
    upkeep_restart();
    if (is_recording)
        status_publish_rate(sampler_is_on() ? settings->rate_hz : 0);
    status_update();
    state_publish(settings);
    periodic_configure(settings, is_aside, may_start_thread && !is_serving);
}

static bool region_open(uint64_t size_bytes, enum clock_kind clock)
{
    wiped->has_tried_region = true;
    if (!region_file_create((uint32_t)size_bytes, clock) || !registry_adopt_region()) {
        region_hold_settle(false);
        return false;
    }
    status_open(settings);
    changes_reset();
    return true;
}

static void child_start(bool may_start_thread)
{
    is_serving = false;
    point_allows_thread = true;
    service_reset();
    presence_reset();
    host_forget_threads();
    sampler_reset();
    workspaces_reset();
    own_stacks_reset();
    waiters_reset();
    proc_ids_forget();
    if (region_open(recorder.region->size_bytes, recorder.clock))
        settings_enact(may_start_thread);
    else
        recorder_set_gate(0);
}

static void child_start_locked(void *may_start_thread)
{
    lock_take(&wiped->lock, LOCK_PROFILER);
    if (!wiped->has_tried_region && !recorder.is_halted)
        child_start(*(bool *)may_start_thread);
    lock_give(&wiped->lock, LOCK_PROFILER);
}

static void child_start_once(bool may_start_thread)
{
    own_stack_call(child_start_locked, &may_start_thread);
}

/* Such a child may call only what is safe in a signal handler, which pthread_create is not. */
static void on_unseen_fork(void)
{
    child_start_once(false);
}

extern __attribute__((weak)) void __tsan_init(void); /* NOLINT(bugprone-reserved-identifier) */

static THREAD_LOCAL bool is_in_fork_wrapper;

/* A handler of the program's may have recorded something, and so started the child already. */
static void child_finish_locked(void *is_allocator_free)
{
    /* ThreadSanitizer kills a child of a threaded process that starts a thread. */
    bool may_start_thread = __tsan_init == NULL && *(bool *)is_allocator_free;
    lock_take(&wiped->lock, LOCK_PROFILER);
    if (!wiped->has_tried_region && !recorder.is_halted)
        child_start(may_start_thread);
    else if (may_start_thread && registry_is_current())
        settings_enact(true);
    if (__tsan_init == NULL && !may_start_thread && registry_is_current()) {
        /* Leaves the thread to the next safe point. */
        point_allows_thread = false;
        settings_enact(false);
        point_allows_thread = true;
    }
    lock_give(&wiped->lock, LOCK_PROFILER);
}

/* pthread_create allocates, and an allocator other than libc's stays locked until its own handler
 * has run, which may be after this one. Where no wrappers are called there may never be a safe
 * point, but Tacho was then loaded late, so its handler follows the allocator's. */
static void on_fork(void)
{
    bool is_allocator_free = host_uses_libc_allocator() || !host_calls_wrappers();
    if (settings->on && (host_uses_libc_allocator() || !is_in_fork_wrapper))
        own_stack_call(child_finish_locked, &is_allocator_free);
}

void runtime_fork_begin(void)
{
    is_in_fork_wrapper = true;
    registry_prepare_fork(); /* its handler is installed only by the first start */
}

void runtime_fork_end(bool is_child)
{
    is_in_fork_wrapper = false;
    if (is_child && settings->on && !host_uses_libc_allocator())
        own_stack_call(child_finish_locked, &(bool){true});
}

static bool first_start(void)
{
    recorder.hooks = &hooks;
    region_file_locate();
    host_examine();
    enum clock_kind clock =
        settings->avoids_counter ? CLOCK_KIND_MONOTONIC : identity_choose_clock();
    if (!region_open(settings->size_bytes, clock))
        return false;
    unwind_init(catalogue_module);
    debug_tables_init(catalogue_notice_unread_frames);
    interpreters_find_at_start();
    settings_enact(true);
    pthread_atfork(registry_prepare_fork, NULL, on_fork);
    return true;
}

static bool settings_switch_to(struct settings *next)
{
    struct settings *before = settings;
    if (recorder.region != NULL && next->size_bytes != before->size_bytes) {
        next->size_bytes = before->size_bytes;
        if (registry_is_current())
            catalogue_notice("size= was ignored: a region keeps the size of the first start.");
    }
    if (recorder.region != NULL)
        next->avoids_counter = before->avoids_counter;
    settings = next;

    if (registry_is_current())
        settings_enact(point_allows_thread);
    else if (next->on && recorder.region == NULL)
        first_start();
    else if (next->on && !wiped->has_tried_region)
        child_start(true);
    if (!next->on || registry_is_current())
        return true;

    settings = before;
    (void)snprintf(
        last_error, sizeof last_error,
        "there is no memory for a region of %llu MiB; lower size=. Tacho also needs Linux 5.14, "
        "and mmap and madvise allowed by any seccomp filter",
        (unsigned long long)next->size_bytes >> 20);
    return false;
}

static void runtime_prepare(void)
{
    sandbox_detect();
    wiped = recorder_allocate_private(sizeof *wiped);
    settings_init_zeroed(settings);
    settings->on = false;
}

static bool runtime_is_prepared(void)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, runtime_prepare);
    return wiped != NULL;
}

static const char *change_obstacle(const struct settings *next)
{
    if (!settings->on)
        return "the recorder is not running; call tacho_start()";
    if (!point_allows_thread && !next->on)
        return "that would end the taking of requests; write paused=on instead";
    if (is_serving && !(next->on && next->service))
        return "that would end the thread that takes requests; write paused=on instead";
    return settings_change_obstacle(settings, next);
}

/* With the lock held. */
static bool change_make(const char *text, enum change change, char error[SETTINGS_ERROR_BYTES])
{
    struct settings *next = &settings_copies[settings == &settings_copies[0]];
    settings_copy(next, settings);
    next->on |= change == CHANGE_START;
    if (!settings_parse(next, text, error))
        return false;
    next->paused &= next->on;
    const char *obstacle = change == CHANGE_SET ? change_obstacle(next) : NULL;
    if (next->on && recorder.is_halted)
        obstacle = "the program's seccomp filter, or PR_SET_TSC, forbids what recording needs";
    if (obstacle != NULL) {
        (void)snprintf(error, SETTINGS_ERROR_BYTES, "%s", obstacle);
        return false;
    }

    bool had_region = registry_is_current();
    if (!settings_switch_to(next))
        return false;
    if (had_region && settings->on && change != CHANGE_QUIET)
        changes_record();
    return true;
}

static const char *change_remark(bool may_start_thread)
{
    if (settings->paused)
        return "recording is paused; the setting `on` resumes it";
    if (settings->rate_hz != 0 && !sandbox_meets(NEED_SAMPLING))
        return "no CPU samples are taken: the program's seccomp filter forbids it";
    if (settings->rate_hz != 0 && !settings->totals_only && sampler_signal() == 0)
        return "no CPU samples are taken: the program uses the sampler's signal and every spare "
               "one";
    if (!may_start_thread && runtime_awaits_thread())
        return "some of that takes Tacho's thread, which starts at the program's next safe moment";
    return "";
}

static void request_answer(struct mailbox *mailbox, bool may_start_thread)
{
    uint32_t state = atomic_load(&mailbox->state);
    if (!mailbox_has_request(state) ||
        !atomic_compare_exchange_strong(&mailbox->state, &state, MAILBOX_TAKEN))
        return;
    _Static_assert((int)MAILBOX_ANSWER_BYTES == SETTINGS_ERROR_BYTES, "an error is an answer");
    static char request[MAILBOX_REQUEST_BYTES] SPARSE;
    memcpy(request, mailbox->request, sizeof request);
    request[sizeof request - 1] = '\0';

    mailbox->was_applied = change_make(request, CHANGE_SET, mailbox->answer);
    if (mailbox->was_applied)
        (void)snprintf(mailbox->answer, sizeof mailbox->answer, "%s",
                       change_remark(may_start_thread));
    else if (state == MAILBOX_LEFT)
        catalogue_notice("A change that `tacho set` had left pending was refused.");
    atomic_store(&mailbox->state, MAILBOX_ANSWERED);
    mailbox_wake(&mailbox->state);
}

static void thread_start_late(void)
{
    if (region_file_may_start_thread()) {
        settings_enact(true);
        return;
    }
    atomic_store(&wiped->could_use_thread, false);
    catalogue_notice("Tacho's thread was needed late, and was not started under the program's "
                     "seccomp filter, so later waits and snapshots may be missing.");
}

bool runtime_serve_mailbox(void)
{
    struct mailbox *mailbox = &recorder.region->mailbox;
    if (!mailbox_has_request(atomic_load(&mailbox->state)))
        return true;
    /* Whoever holds the lock may be waiting for this thread to end. */
    if (!lock_try(&wiped->lock, LOCK_PROFILER))
        return false;
    is_serving = true;
    request_answer(mailbox, false);
    is_serving = false;
    lock_give(&wiped->lock, LOCK_PROFILER);
    return true;
}

bool runtime_awaits_thread(void)
{
    return atomic_load(&wiped->could_use_thread) && thread_is_wanted(supervision_holds());
}

void runtime_serve_here(bool may_start_thread)
{
    if (!lock_try(&wiped->lock, LOCK_PROFILER))
        return;
    if (!service_is_running()) {
        point_allows_thread = false;
        request_answer(&recorder.region->mailbox, may_start_thread);
        point_allows_thread = true;
        upkeep_run();
        if (heap_awaits_allocation())
            heap_connect_late(may_start_thread);
        if (may_start_thread && runtime_awaits_thread())
            thread_start_late();
    }
    lock_give(&wiped->lock, LOCK_PROFILER);
}

static void work_do_locked(void *work)
{
    lock_take(&wiped->lock, LOCK_PROFILER);
    ((void (*)(void))work)();
    lock_give(&wiped->lock, LOCK_PROFILER);
}

void runtime_under_lock(void (*work)(void))
{
    own_stack_call(work_do_locked, work);
}

void runtime_start_thread_if_awaited(void)
{
    if (runtime_awaits_thread())
        thread_start_late();
}

void runtime_aside_begin(void)
{
    wiped->aside_count++;
    settings_enact(false);
}

void runtime_aside_end(void)
{
    wiped->aside_count--;
    settings_enact(region_file_may_start_thread());
}

bool runtime_requires_thread(void)
{
    return thread_is_required(supervision_holds());
}

static bool settings_change(const char *text, enum change change)
{
    int saved_errno = errno;
    if (!runtime_is_prepared()) {
        (void)snprintf(last_error, sizeof last_error, "there is no memory for the recorder");
        return false;
    }

    int cancel_state;
    pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &cancel_state);
    lock_take(&wiped->lock, LOCK_PROFILER);
    bool is_applied = change_make(text, change, last_error);
    lock_give(&wiped->lock, LOCK_PROFILER);
    pthread_setcancelstate(cancel_state, NULL);
    errno = saved_errno;
    return is_applied;
}

bool runtime_apply(const char *text)
{
    bool is_applied = settings_change(text, CHANGE_START);
    claims_renew_mask();
    return is_applied;
}

bool runtime_apply_quietly(const char *text)
{
    return settings_change(text, CHANGE_QUIET);
}

int tacho_start(const char *text)
{
    return runtime_apply(text != NULL ? text : "") ? 0 : -1;
}

int tacho_set(const char *text)
{
    return settings_change(text != NULL ? text : "", CHANGE_SET) ? 0 : -1;
}

size_t tacho_get_settings(char *text, size_t capacity)
{
    if (!runtime_is_prepared())
        return (size_t)snprintf(text, capacity, "off");
    lock_take(&wiped->lock, LOCK_PROFILER);
    size_t length = settings_format(settings, text, capacity);
    lock_give(&wiped->lock, LOCK_PROFILER);
    return length;
}

void tacho_stop(void)
{
    runtime_apply("off");
}

void tacho_pause(void)
{
    settings_change("paused=on", CHANGE_QUIET);
}

void tacho_resume(void)
{
    settings_change("paused=off", CHANGE_QUIET);
}

void runtime_fail(const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    (void)vsnprintf(last_error, sizeof last_error, format, arguments);
    va_end(arguments);
}

const char *tacho_error(void)
{
    return last_error;
}
