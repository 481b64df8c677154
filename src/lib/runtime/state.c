#include "lib/runtime/state.h"

#include "lib/core/registry.h"
#include "lib/probes/cpu/sampler.h"
#include "lib/runtime/uprofiler_features.h"

#include <tacho/control.h>

static _Atomic bool is_active;
static _Atomic bool is_paused;

void state_publish(const struct settings *settings)
{
    atomic_store(&is_paused, settings->paused);
    atomic_store(&is_active, settings->on);
    uprofiler_features_publish(settings);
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
