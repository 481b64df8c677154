#include "lib/core/zone_extras.h"

#include "lib/core/arena.h"
#include "lib/core/catalogue.h"
#include "lib/core/contexts.h"
#include "lib/core/record_builder.h"
#include "lib/core/sites.h"

#include <errno.h>
#include <sys/param.h>

enum {
    THREAD_VALUES_BYTES = 64 << 10,
    FIBER_VALUES_BYTES = 1 << 10,
};

struct zone_values {
    uint32_t arena_link;
    uint32_t used_bytes;
    uint32_t capacity_bytes;
    uint8_t bytes[];
};

static struct zone_values **zone_values_of(struct live_thread *thread)
{
    const struct tacho_fiber *fiber = thread->fiber;
    return fiber->id != 0 ? &fiber->batch->zone_values[fiber->index] : &thread->zone_values;
}

static struct zone_values *zone_values_find(struct live_thread *thread)
{
    struct zone_values **values = zone_values_of(thread);
    if (*values != NULL)
        return *values;
    bool is_fiber = thread->fiber->id != 0;
    size_t size_bytes = is_fiber ? FIBER_VALUES_BYTES : THREAD_VALUES_BYTES;
    int saved_errno = errno;
    *values = is_fiber ? arena_allocate(size_bytes) : recorder_map_private(size_bytes);
    errno = saved_errno;
    if (*values != NULL) {
        (*values)->used_bytes = 0;
        (*values)->capacity_bytes = (uint32_t)(size_bytes - sizeof **values);
    }
    return *values;
}

void zone_values_free(struct zone_values **values)
{
    if (*values != NULL)
        arena_free(*values, FIBER_VALUES_BYTES);
    *values = NULL;
}

/* Returns the flags that find them again, or 0. */
static uint32_t zone_values_push(struct zone_values *stack, const tacho_value *values, size_t count)
{
    if (stack == NULL || stack->used_bytes + values_max_bytes(count) > stack->capacity_bytes)
        return 0;
    uint32_t offset = stack->used_bytes;
    size_t spare_bytes = stack->capacity_bytes - offset - values_max_bytes(count);
    uint8_t *end = values_encode(stack->bytes + offset, values, count, spare_bytes);
    if (end == NULL)
        return 0;
    stack->used_bytes = (uint32_t)(end - stack->bytes);
    return offset << ZONE_VALUES_SHIFT | ZONE_HAS_VALUES;
}

void zone_extras_push(struct live_thread *thread, struct open_zone *zone,
                      const struct zone_extras *extras)
{
    uint32_t flags = 0;
    if (extras->count > 0) {
        flags = zone_values_push(zone_values_find(thread), extras->values,
                                 MIN(extras->count, TACHO_MAX_FIELDS));
        if (flags == 0)
            catalogue_notice("Some zones lack their values, because those of a thread's open zones "
                             "passed 64 KiB, or a fiber's 1 KiB; put long text in a marker.");
    }
    if (extras->context != 0) {
        flags |= ZONE_HAS_CONTEXT;
        zone_context_enter(thread, zone, extras->context);
    }
    atomic_store_explicit(&zone->flags, flags, memory_order_relaxed);
}

void zone_extras_pop(struct live_thread *thread, struct open_zone *zone)
{
    uint32_t flags = open_zone_flags(zone);
    if (flags & ZONE_HAS_CONTEXT)
        zone_context_leave(thread, zone);
    if (flags & ZONE_HAS_VALUES)
        (*zone_values_of(thread))->used_bytes = flags >> ZONE_VALUES_SHIFT;
    atomic_store_explicit(&zone->flags, 0, memory_order_relaxed);
}

void zone_extras_write(struct live_thread *thread, struct channel *channel,
                       const struct open_zone *zone, uint64_t end_ticks, uint64_t duration_ticks)
{
    const struct zone_values *stack = *zone_values_of(thread);
    uint32_t offset = open_zone_flags(zone) >> ZONE_VALUES_SHIFT;

    struct record_builder builder;
    builder_init(&builder);
    builder_uint(&builder, atomic_load_explicit(&zone->site, memory_order_relaxed));
    builder_uint(&builder, duration_ticks);
    builder_bytes(&builder, stack->bytes + offset, stack->used_bytes - offset);
    if (!builder_write(&builder, channel, RECORD_DATA_ZONE, end_ticks))
        thread_count_loss(thread, LOSS_TOO_LARGE, 1);
}

void zone_extras_trim(struct live_thread *thread)
{
    struct zone_stack *zones = thread->zones;
    uint32_t depth = atomic_load_explicit(&zones->depth, memory_order_relaxed);
    if (depth < zones->capacity && open_zone_flags(&zones->zones[depth]) != 0)
        zone_extras_pop(thread, &zones->zones[depth]);
}

void zone_extras_reset(struct live_thread *thread)
{
    struct zone_stack *zones = thread->zones;
    for (uint32_t i = 0; i < zones->capacity; i++)
        if (open_zone_flags(&zones->zones[i]) != 0)
            zone_extras_pop(thread, &zones->zones[i]);
    if (thread->zone_values != NULL)
        thread->zone_values->used_bytes = 0;
    atomic_store_explicit(&zones->context, 0, memory_order_relaxed);
}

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
 * open. A scope cannot be open twice in one frame, though, so stale zones there do not
 * accumulate. */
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
