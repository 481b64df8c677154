/* A context is kept with the open zones. A channel learns of a change of context or owner only when
 * it next writes an event, so requests whose zones all stay under their thresholds leave nothing.
 */
#pragma once

#include "lib/core/thread.h"

static inline uint64_t context_current(const struct live_thread *thread)
{
    return atomic_load_explicit(&thread->zones->context, memory_order_relaxed);
}

/* For the thread itself. */
static inline void context_change(struct live_thread *thread, uint64_t context)
{
    atomic_store_explicit(&thread->zones->context, context, memory_order_relaxed);
    thread->fiber->has_context = context != 0;
    channel_allow_fast(&thread->channels[CHANNEL_EVENTS], false);
}

/* For a zone with ZONE_HAS_CONTEXT, before it is pushed and after it is popped. */
static inline void zone_context_enter(struct live_thread *thread, struct open_zone *zone,
                                      uint64_t context)
{
    atomic_store_explicit(&zone->outer_context, context_current(thread), memory_order_relaxed);
    context_change(thread, context);
}

static inline void zone_context_leave(struct live_thread *thread, const struct open_zone *zone)
{
    context_change(thread, atomic_load_explicit(&zone->outer_context, memory_order_relaxed));
}

/* Whether the running fiber's events are recorded, as its own, and the channel says so already. */
static inline bool owner_is_announced(const struct live_thread *thread,
                                      const struct channel *channel)
{
    const struct tacho_fiber *fiber = thread->fiber;
    return ((channel->owner ^ owner_fiber(fiber->id)) | fiber_impersonated_id(fiber) |
            fiber_is_excluded(fiber)) == 0;
}

static inline void owner_announce(struct live_thread *thread, struct channel *channel,
                                  uint64_t owner)
{
    const struct tacho_fiber *fiber = thread->fiber;
    /* Samples outlast the records that name a fiber, so they bring the name along. */
    bool has_name =
        channel->kind == CHANNEL_SAMPLES && fiber->id != 0 && owner == owner_fiber(fiber->id);
    if (channel->owner != owner)
        channel_change_owner(channel, owner, has_name ? fiber_name(fiber) : "");
}

/* Call with the sample channel held, before writing a sample. */
static inline void context_announce_sample(struct live_thread *thread, struct channel *channel)
{
    owner_announce(thread, channel, owner_fiber(thread->fiber->id));
    if (channel->context != context_current(thread))
        channel_change_context(channel, context_current(thread));
}

/* The same for any other event, in either channel. `given` is 0 for the thread's own context. */
static inline void context_announce(struct live_thread *thread, struct channel *channel,
                                    uint64_t given)
{
    uint64_t other = fiber_impersonated_id(thread->fiber);
    owner_announce(thread, channel,
                   other != 0 ? owner_impersonated(other) : owner_fiber(thread->fiber->id));
    uint64_t own = context_current(thread);
    uint64_t context = given != 0 ? given : own;
    if (channel->context != context)
        channel_change_context(channel, context);
    channel_allow_fast(channel, context == own && !fiber_is_excluded(thread->fiber));
}
