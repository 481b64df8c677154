/* What reports and tables say of a fiber. */
#pragma once

#include "tool/recording/model.h"

#include <stddef.h>

/* NULL if it is not known. */
static inline const char *fiber_status_name(const struct thread *fiber)
{
    static const char *const names[] = {
        [FIBER_RUNNING] = "running", [FIBER_PARKED] = "parked", [FIBER_ENDED] = "ended"};
    return names[fiber->fiber_status];
}

static inline uint64_t fiber_parked_ns(const struct thread *fiber)
{
    return (uint64_t)(fiber->end_ns - fiber->start_ns) - fiber->running_ns;
}
