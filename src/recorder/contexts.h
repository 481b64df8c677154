/* A thread's context is kept with its open zones. A lane learns of a change only when it next
 * writes an event, so requests whose zones all stay under their thresholds leave nothing. */
#pragma once

#include "recorder/thread.h"

static inline uint64_t context_current(const struct thread *thread)
{
    return atomic_load_explicit(&thread->zones->context, memory_order_relaxed);
}

/* For the thread itself. */
static inline void context_change(struct thread *thread, uint64_t context)
{
    atomic_store_explicit(&thread->zones->context, context, memory_order_relaxed);
    lane_allow_fast(&thread->lanes[LANE_EVENTS], false);
}

/* Call with the lane held, before writing an event. `given` is 0 for the thread's own context. */
static inline void context_announce(struct thread *thread, struct lane *lane, uint64_t given)
{
    uint64_t own = context_current(thread);
    uint64_t context = given != 0 ? given : own;
    if (lane->context != context)
        lane_change_context(lane, context);
    lane_allow_fast(lane, context == own);
}
