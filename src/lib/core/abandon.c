#include "lib/core/abandon.h"

#include "lib/core/sites.h"
#include "lib/core/zone_extras.h"

void zones_abandon(struct live_thread *thread, uint32_t depth)
{
    struct zone_stack *stack = thread->zones;
    for (uint32_t i = atomic_load_explicit(&stack->depth, memory_order_relaxed); i > depth; i--) {
        /* Pairs with a reader's acquire of the depth. */
        atomic_store_explicit(&stack->depth, i - 1, memory_order_release);
        zone_extras_pop(thread, &stack->zones[i - 1]);
        thread_count_loss(thread, LOSS_ABANDONED, 1);
    }
}

/* A zone of the very function that is jumped to may have begun before its setjmp, and still be
 * open. But a scope cannot be open twice in one frame, so such zones at least do not pile up. */
static bool scope_is_left(const struct zone_stack *stack, uint32_t index, uintptr_t sp)
{
    const struct open_zone *zone = &stack->zones[index];
    if (zone->sp > sp || !site_is_scope(zone->site))
        return false;
    for (const struct open_zone *outer = zone - 1; zone->sp == sp; outer--)
        if (outer->sp != sp || outer->site == zone->site)
            return outer->sp == sp;
    return true;
}

void zones_abandon_scopes(uintptr_t sp)
{
    struct live_thread *thread = thread_self;
    struct channel *channel = &thread->channels[CHANNEL_EVENTS];
    if (channel_state(channel) == CHANNEL_CLOSED || !channel_try_hold(channel))
        return;
    uint32_t depth = 0;
    while (depth < thread->zones->depth && !scope_is_left(thread->zones, depth, sp))
        depth++;
    zones_abandon(thread, depth);
    channel_release(channel);
}
