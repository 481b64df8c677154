#include "lib/runtime/state.h"

#include "lib/core/registry.h"
#include "lib/probes/cpu/sampler.h"

#include <string.h>
#include <tacho/control.h>

static _Atomic bool is_active;
static _Atomic bool is_paused;
static _Atomic uint32_t filtered_features;

void state_publish(const struct settings *settings)
{
    atomic_store(&is_paused, settings->paused);
    atomic_store(&is_active, settings->on);
    atomic_store(&filtered_features,
                 (strcmp(settings->sample_threads, "*") != 0 ? TACHO_FEATURE_CPU_SAMPLES : 0) |
                     (strcmp(settings->marker_threads, "*") != 0 ? TACHO_FEATURE_MARKERS : 0));
}

bool state_filters_threads(uint32_t feature)
{
    return (atomic_load(&filtered_features) & feature) != 0;
}

bool tacho_is_active(void)
{
    return atomic_load(&is_active);
}

bool tacho_is_paused(void)
{
    return atomic_load(&is_paused);
}

bool tacho_feature_active(uint32_t features)
{
    uint32_t active = sampler_is_on() ? TACHO_FEATURE_CPU_SAMPLES : 0;
    if (recorder_gate_is_open(TACHO_GATE_ZONES_))
        active |= TACHO_FEATURE_TOTALS | (recorder.is_totals_only ? 0 : TACHO_FEATURE_ZONES);
    if (recorder_gate_is_open(TACHO_GATE_MARKERS_))
        active |= TACHO_FEATURE_MARKERS;
    return (features & active) != 0;
}

size_t tacho_memory_bytes(void)
{
    return recorder_resident_bytes(registry_is_current());
}
