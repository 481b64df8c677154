/* uprofiler's function table and state queries. Its events are in lib/api/uprofiler.c. */
#include "lib/runtime/state.h"

#include <tacho/control.h>
#include <tacho/threads.h>
#include <tacho/uprofiler.h>

bool uprofiler_get(struct UprofilerFuncPtrs *functions)
{
    if (functions == NULL)
        return false;
    *functions = (struct UprofilerFuncPtrs){
        .register_thread = uprofiler_register_thread,
        .unregister_thread = uprofiler_unregister_thread,
        .simple_event_marker = uprofiler_simple_event_marker,
        .simple_event_marker_capture_stack = uprofiler_simple_event_marker_capture_stack,
        .simple_event_marker_with_stack = uprofiler_simple_event_marker_with_stack,
        .backtrace_into_buffer = uprofiler_backtrace_into_buffer,
        .native_backtrace = uprofiler_native_backtrace,
        .is_active = uprofiler_is_active,
        .feature_active = uprofiler_feature_active,
    };
    return true;
}

void uprofiler_register_thread(const char *name, void *stack_top)
{
    (void)stack_top;
    tacho_thread_register(name);
}

void uprofiler_unregister_thread(void)
{
    tacho_thread_unregister();
}

bool uprofiler_is_active(void)
{
    return tacho_is_active();
}

static int32_t features_now(void)
{
    if (!tacho_feature_active(TACHO_FEATURE_MARKERS))
        return 0;
    int32_t features = UPROFILER_FEATURE_STACK_WALKING | UPROFILER_FEATURE_CPU_USE |
                       UPROFILER_FEATURE_CPU_USE_OF_ALL_THREADS |
                       UPROFILER_FEATURE_UNREGISTERED_THREADS | UPROFILER_FEATURE_PROCESS_CPU |
                       UPROFILER_FEATURE_FLOWS;
    if (tacho_feature_active(TACHO_FEATURE_ZONES))
        features |= UPROFILER_FEATURE_TRACING;
    if (!state_filters_threads(TACHO_FEATURE_MARKERS))
        features |= UPROFILER_FEATURE_MARKERS_OF_ALL_THREADS;
    if (!tacho_feature_active(TACHO_FEATURE_CPU_SAMPLES))
        features |= UPROFILER_FEATURE_NO_STACK_SAMPLING;
    else if (!state_filters_threads(TACHO_FEATURE_CPU_SAMPLES))
        features |= UPROFILER_FEATURE_SAMPLING_OF_ALL_THREADS;
    return features;
}

bool uprofiler_feature_active(int32_t mask)
{
    return (features_now() & mask) != 0;
}
