/* The sandbox asks in its handler of SIGSYS, so an answer takes no lock and no system call. */
#include "lib/runtime/uprofiler_features.h"

#include "common/format/trace_event.h"
#include "common/settings/spelling.h"
#include "lib/core/registry.h"
#include "lib/core/supervision.h"
#include "lib/probes/heap.h"
#include "lib/probes/timed_calls.h"
#include "lib/runtime/host.h"

#include <string.h>
#include <tacho/control.h>
#include <tacho/uprofiler.h>

enum {
    FEATURES_ALWAYS = UPROFILER_FEATURE_STACK_WALKING | UPROFILER_FEATURE_CPU_USE |
                      UPROFILER_FEATURE_CPU_USE_OF_ALL_THREADS |
                      UPROFILER_FEATURE_UNREGISTERED_THREADS | UPROFILER_FEATURE_TRACING |
                      UPROFILER_FEATURE_FLOWS
};

/* What the settings allow. */
static _Atomic int32_t published;

static bool event_is_enabled(const struct settings *settings, const char *name,
                             const char *category)
{
    return settings_for_site(settings, name, TRACE_EVENT_TYPE_NAME, category).enabled;
}

/* The names of the sandbox's events start as their category's does. */
static bool sandbox_is_recorded(const struct settings *settings)
{
    static const char SANDBOX[] = "Sandbox";
    for (size_t i = 0; i < settings->rule_count; i++)
        if (spelling_is(settings->rules[i].name, strlen(SANDBOX), SANDBOX) &&
            event_is_enabled(settings, settings->rules[i].name, SANDBOX))
            return true;
    return event_is_enabled(settings, "", SANDBOX);
}

static bool file_io_is_recorded(void)
{
    for (int kind = CALL_READ; kind <= CALL_OPEN; kind++)
        if (call_rules.threshold_ticks[kind] != 0)
            return host_is_preloaded();
    return false;
}

static bool marker_stacks_are_off(const struct settings *settings)
{
    for (size_t i = 0; i < settings->rule_count; i++)
        if (settings->rules[i].values.stack)
            return false;
    return settings_for_site(settings, "", "", "").given & RULE_STACK;
}

void uprofiler_features_publish(const struct settings *settings)
{
    bool marks_all = strcmp(settings->marker_threads, "*") == 0;
    int32_t features = FEATURES_ALWAYS | (marks_all ? UPROFILER_FEATURE_MARKERS_OF_ALL_THREADS : 0);
    if (strcmp(settings->sample_threads, "*") == 0)
        features |= UPROFILER_FEATURE_SAMPLING_OF_ALL_THREADS;
    if (file_io_is_recorded())
        features |= UPROFILER_FEATURE_MAIN_THREAD_IO | UPROFILER_FEATURE_FILE_IO |
                    (marks_all ? UPROFILER_FEATURE_ALL_FILE_IO : 0);
    if (marker_stacks_are_off(settings))
        features |= UPROFILER_FEATURE_NO_MARKER_STACKS;
    if (heap_rules.interval_bytes != 0)
        features |= UPROFILER_FEATURE_NATIVE_ALLOCATIONS | UPROFILER_FEATURE_MEMORY;
    if (settings->usage_ns != 0 && (settings->service || supervision_holds()))
        features |= UPROFILER_FEATURE_PROCESS_CPU | UPROFILER_FEATURE_MEMORY;
    if (settings_for_site(settings, "", "", "IPC").enabled)
        features |= UPROFILER_FEATURE_IPC_MESSAGES;
    if (event_is_enabled(settings, "", "Media"))
        features |= UPROFILER_FEATURE_AUDIO_CALLBACK_TRACING;
    if (sandbox_is_recorded(settings))
        features |= UPROFILER_FEATURE_SANDBOX;
    atomic_store(&published, features);
}

/* Whether marker_threads= leaves it out, under the name that it has now. */
static bool main_thread_is_muted(void)
{
    uint32_t position = 0;
    for (struct live_thread *thread; (thread = registry_pin_next(&position, 0)) != NULL;) {
        bool is_main = thread->is_main;
        bool is_muted = !thread_gives_markers(thread);
        thread_unpin(thread);
        if (is_main)
            return is_muted;
    }
    return false;
}

bool uprofiler_feature_active(int32_t mask)
{
    if (!tacho_feature_active(TACHO_FEATURE_MARKERS))
        return false;
    int32_t features = atomic_load(&published);
    if (!tacho_feature_active(TACHO_FEATURE_CPU_SAMPLES))
        features = (features & ~UPROFILER_FEATURE_SAMPLING_OF_ALL_THREADS) |
                   UPROFILER_FEATURE_NO_STACK_SAMPLING;
    features &= mask;
    return features == UPROFILER_FEATURE_MAIN_THREAD_IO ? !main_thread_is_muted() : features != 0;
}
