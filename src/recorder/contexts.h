/* A context is kept with the open zones. A lane learns of a change of context or owner only when it
 * next writes an event, so requests whose zones all stay under their thresholds leave nothing. */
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
    thread->fiber->context = context;
    lane_allow_fast(&thread->lanes[LANE_EVENTS], false);
}

static inline void owner_announce(struct thread *thread, struct lane *lane, uint64_t owner)
{
    const struct tacho_fiber *fiber = thread->fiber;
    /* Samples outlast the records that name a fiber, so they bring the name along. */
    bool has_name = lane->kind == LANE_SAMPLES && fiber->id != 0 && owner == owner_fiber(fiber->id);
    if (lane->owner != owner)
        lane_change_owner(lane, owner, has_name ? fiber_name(fiber) : "");
}

/* Call with the sample lane held, before writing a sample. */
static inline void context_announce_sample(struct thread *thread, struct lane *lane)
{
    owner_announce(thread, lane, owner_fiber(thread->fiber->id));
    if (lane->context != context_current(thread))
        lane_change_context(lane, context_current(thread));
}

/* The same for any other event, in either lane. `given` is 0 for the thread's own context. */
static inline void context_announce(struct thread *thread, struct lane *lane, uint64_t given)
{
    uint64_t other = fiber_impersonated_id(thread->fiber);
    owner_announce(thread, lane,
                   other != 0 ? owner_impersonated(other) : owner_fiber(thread->fiber->id));
    uint64_t own = context_current(thread);
    uint64_t context = given != 0 ? given : own;
    if (lane->context != context)
        lane_change_context(lane, context);
    lane_allow_fast(lane, context == own && !fiber_is_excluded(thread->fiber));
}
