/* Starting, stopping and changing settings, and the same again in a forked child.
 *
 * The profiler's lock orders all of these, and comes before the registry's. It lives in memory that
 * fork wipes, so nothing needs to be locked around a fork.
 */
#include "runtime/runtime.h"

#include "recorder/catalogue.h"
#include "recorder/lock.h"
#include "recorder/registry.h"
#include "recorder/sites.h"
#include "recorder/stacks.h"
#include "recorder/thread_name.h"
#include "runtime/identity.h"
#include "runtime/region_file.h"
#include "runtime/service.h"
#include "runtime/state.h"
#include "runtime/status.h"
#include "sampler/sampler.h"

#include <errno.h>
#include <pthread.h>
#include <stdio.h>
#include <tacho/control.h>

static struct wiped {
    struct lock lock;
    bool has_tried_region;
} * wiped;

/* A change is parsed into the copy that is not in force, so a failure or a fork never meets half of
 * one. */
static struct settings settings_copies[2];
static struct settings *settings = &settings_copies[0];

static char last_error[SETTINGS_ERROR_BYTES];

static void on_unseen_fork(void);

static const struct recorder_hooks hooks = {
    .forked = on_unseen_fork,
    .thread_changed = sampler_update,
};

static void filter_visitor(struct thread *thread, void *state)
{
    (void)state;
    thread_filter(thread);
}

static void settings_enact(bool may_start_thread)
{
    bool is_recording = settings->on && !settings->paused;
    bool wants_events = is_recording && !settings->totals_only;
    bool wants_service =
        settings->on && settings->service && !settings->totals_only && may_start_thread;
    atomic_store(&recorder.is_totals_only, settings->totals_only);
    sites_configure(settings);
    thread_filters_configure(settings);
    registry_visit(filter_visitor, NULL);
    status_publish_settings(settings);
    if (settings->on && settings->paused)
        catalogue_notice("Recording was paused for a time, which the totals leave out too.");
    recorder_set_gate((is_recording ? TACHO_GATE_ZONES_ : 0) |
                      (wants_events ? TACHO_GATE_MARKERS_ : 0));
    if (settings->on)
        thread_current();

    bool has_service = wants_service && service_start();
    if (wants_service && !has_service)
        catalogue_notice("Tacho could not start its own thread, so some threads may be missing.");
    if (!has_service) {
        sampler_configure(0, 0, NULL);
        service_stop();
    }
    sampler_configure(wants_events ? settings->rate_hz : 0, settings->signal,
                      has_service ? service_wake : NULL);
    status_update();
    state_publish(settings);
}

static bool region_open(uint64_t size_bytes, enum clock_kind clock)
{
    wiped->has_tried_region = true;
    if (!region_file_create((uint32_t)size_bytes, clock) || !registry_adopt_region())
        return false;
    status_open(settings);
    return true;
}

static void child_start(bool may_start_thread)
{
    service_reset();
    sampler_reset();
    workspaces_reset();
    if (region_open(recorder.region->size_bytes, recorder.clock))
        settings_enact(may_start_thread);
    else
        recorder_set_gate(0);
}

static void child_start_once(bool may_start_thread)
{
    int saved_errno = errno;
    lock_take(&wiped->lock, LOCK_PROFILER);
    if (!wiped->has_tried_region)
        child_start(may_start_thread);
    lock_give(&wiped->lock, LOCK_PROFILER);
    errno = saved_errno;
}

/* Such a child may call only what is safe in a signal handler, which pthread_create is not. */
static void on_unseen_fork(void)
{
    child_start_once(false);
}

extern __attribute__((weak)) void __tsan_init(void); /* NOLINT(bugprone-reserved-identifier) */

static void on_fork(void)
{
    /* ThreadSanitizer kills a child of a threaded process that starts a thread. */
    if (settings->on)
        child_start_once(__tsan_init == NULL);
}

static bool first_start(void)
{
    recorder.hooks = &hooks;
    region_file_locate();
    if (!region_open(settings->size_bytes, identity_choose_clock()))
        return false;
    unwind_init(catalogue_module);
    settings_enact(true);
    /* Child handlers run in the order of registration. By now the allocator has been used, so its
     * own handler unlocks it before ours starts a thread. */
    pthread_atfork(NULL, NULL, on_fork);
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
    settings = next;

    if (registry_is_current())
        settings_enact(true);
    else if (next->on && recorder.region == NULL)
        first_start();
    else if (next->on && !wiped->has_tried_region)
        child_start(true);
    if (!next->on || registry_is_current())
        return true;

    settings = before;
    (void)snprintf(
        last_error, sizeof last_error,
        "there is no memory for a region of %llu MiB; lower size=, or run on Linux 5.14 or "
        "later",
        (unsigned long long)next->size_bytes >> 20);
    return false;
}

static void runtime_prepare(void)
{
    wiped = recorder_map_private(sizeof *wiped);
    settings_init(settings);
    settings->on = false;
}

/* Text that does not say `on` or `off` switches the recorder on if `starts`. */
static bool settings_change(const char *text, bool starts)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    int saved_errno = errno;
    pthread_once(&once, runtime_prepare);
    if (wiped == NULL) {
        (void)snprintf(last_error, sizeof last_error, "there is no memory for the recorder");
        return false;
    }

    int cancel_state;
    pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &cancel_state);
    lock_take(&wiped->lock, LOCK_PROFILER);
    struct settings *next = &settings_copies[settings == &settings_copies[0]];
    *next = *settings;
    next->on |= starts;
    bool is_applied = settings_parse(next, text, last_error);
    next->paused &= next->on;
    is_applied = is_applied && settings_switch_to(next);
    lock_give(&wiped->lock, LOCK_PROFILER);
    pthread_setcancelstate(cancel_state, NULL);
    errno = saved_errno;
    return is_applied;
}

bool runtime_apply(const char *text)
{
    return settings_change(text, true);
}

int tacho_start(const char *text)
{
    return runtime_apply(text != NULL ? text : "") ? 0 : -1;
}

void tacho_stop(void)
{
    runtime_apply("off");
}

void tacho_pause(void)
{
    settings_change("paused=on", false);
}

void tacho_resume(void)
{
    settings_change("paused=off", false);
}

const char *tacho_error(void)
{
    return last_error;
}
