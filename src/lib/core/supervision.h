/* Whether `tacho run` does the service thread's work for this process. See struct supervision. */
#pragma once

#include "lib/core/recorder.h"

/* Whether the command is sampling, from outside, the time that this process misses. */
static inline bool supervision_holds(void)
{
    uint64_t lease_ns = atomic_load(&recorder.region->supervision.lease_ns);
    return lease_ns != 0 && clock_ns(CLOCK_MONOTONIC) < lease_ns;
}
