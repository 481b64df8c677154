#include "lib/core/recorder.h"

#include <tacho/base.h>

struct recorder recorder;

/* Every zone reads this, so it shares its cache line with nothing that is written often. */
static _Alignas(64) uint32_t gate[16];

const uint32_t *tacho_gate_ = gate;

void recorder_set_gate(uint32_t bits)
{
    /* The inline test is relaxed. What it lets in finds the recorder through thread_current(). */
    __atomic_store_n(gate, bits, __ATOMIC_RELEASE);
}

const uint32_t *recorder_gate(void)
{
    return gate;
}

uint64_t recorder_ticks_in(uint64_t duration_ns)
{
    if (duration_ns == 0 || recorder.clock == CLOCK_KIND_MONOTONIC)
        return duration_ns;

    const struct clock_reading *then = &recorder.region->identity.started;
    struct clock_reading now = clock_read(recorder.clock);
    double ticks = (double)duration_ns * (double)(now.ticks - then->ticks) /
                   (double)(now.monotonic_ns - then->monotonic_ns);
    return ticks < 0x1p63 ? (uint64_t)ticks : UINT64_MAX;
}
