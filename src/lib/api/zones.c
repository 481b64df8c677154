/* Begins and ends zones.
 *
 * A stacked zone has an entry on the thread's zone stack, and its token is its start time. When the
 * stack is full, out of reach or missing, the zone is loose: its token has the top bit, the site
 * and the low bits of the start time, which is enough to record it. A stacked zone with a context
 * or values has the next bit, so its token matches nothing on the fast path.
 */
#include "lib/api/markers.h"
#include "lib/core/catalogue.h"
#include "lib/core/contexts.h"
#include "lib/core/registry.h"
#include "lib/core/sites.h"
#include "lib/core/sized.h"
#include "lib/core/totals.h"
#include "lib/core/zone_extras.h"

#include "lib/core/fiber.h"
#include <tacho/zones.h>

#define TOKEN_LOOSE (UINT64_C(1) << 63)
#define TOKEN_EXTRAS (UINT64_C(1) << 62)

#define CALLER_SP() ((uintptr_t)__builtin_dwarf_cfa())

enum {
    LOOSE_TIME_BITS = 63 - SITE_ID_BITS
};

/* Guards against a token that was never made, as after a goto past a zone's begin. */
static _Atomic int64_t loose_zone_count;

static uint64_t loose_time(uint64_t ticks)
{
    return ticks & ((UINT64_C(1) << LOOSE_TIME_BITS) - 1);
}

static uint64_t token_age_ticks(tacho_zone token, uint64_t now_ticks)
{
    return token & TOKEN_LOOSE ? loose_time(now_ticks - token)
                               : now_ticks - (token & ~TOKEN_EXTRAS);
}

static inline uint32_t zones_depth(const struct zone_stack *zones)
{
    return atomic_load_explicit(&zones->depth, memory_order_relaxed);
}

static inline uint64_t zone_start(const struct open_zone *zone)
{
    return atomic_load_explicit(&zone->start_ticks, memory_order_relaxed);
}

static inline uint32_t zone_site(const struct open_zone *zone)
{
    return atomic_load_explicit(&zone->site, memory_order_relaxed);
}

static inline void zones_set_depth(struct zone_stack *zones, uint32_t depth)
{
    /* Pairs with a reader's acquire of the depth. */
    atomic_store_explicit(&zones->depth, depth, memory_order_release);
}

static inline tacho_zone zones_push(struct zone_stack *zones, uint32_t depth, uint32_t site,
                                    uintptr_t sp, uint64_t start_ticks)
{
    struct open_zone *zone = &zones->zones[depth];
    atomic_store_explicit(&zone->site, site, memory_order_relaxed);
    atomic_store_explicit(&zone->sp, sp, memory_order_relaxed);
    atomic_store_explicit(&zone->start_ticks, start_ticks, memory_order_relaxed);
    zones_set_depth(zones, depth + 1);
    return start_ticks;
}

/* `thread` and `extras` may be NULL. */
static tacho_zone zone_open(struct live_thread *thread, uint32_t id, uintptr_t sp,
                            const struct zone_extras *extras)
{
    if (id == 0)
        return 0;

    if (thread != NULL &&
        (zones_depth(thread->zones) < thread->zones->capacity || fiber_deepen(thread)) &&
        channel_try_hold(&thread->channels[CHANNEL_EVENTS])) {
        struct zone_stack *zones = thread->zones;
        if (extras != NULL)
            zone_extras_push(thread, &zones->zones[zones_depth(zones)], extras);
        tacho_zone token = zones_push(zones, zones_depth(zones), id, sp, recorder_now());
        channel_release(&thread->channels[CHANNEL_EVENTS]);
        return extras != NULL ? token | TOKEN_EXTRAS : token;
    }
    if (extras != NULL)
        catalogue_notice("Some zones lack their context and values, because they were more than 64 "
                         "deep or began in a signal handler while their thread was recording.");
    atomic_fetch_add_explicit(&loose_zone_count, 1, memory_order_relaxed);
    return TOKEN_LOOSE | (uint64_t)id << LOOSE_TIME_BITS | loose_time(recorder_now());
}

static __attribute__((noinline)) tacho_zone zone_begin_slowly(tacho_site_ *site, uintptr_t sp)
{
    struct live_thread *thread = thread_current();
    recorder_heed_summons(SAFE_POINT_ZONE);
    return zone_open(thread, registry_is_current() ? site_admit(site, thread) : 0, sp, NULL);
}

static __attribute__((noinline)) tacho_zone
zone_begin_with_slowly(tacho_site_ *site, const tacho_zone_options *options,
                       const tacho_value *values, size_t count, uintptr_t sp)
{
    tacho_zone_options whole;
    sized_copy(&whole, sizeof whole, options, FIRST_ZONE_OPTIONS_BYTES);
    struct zone_extras extras = {whole.context, values, count};

    struct live_thread *thread = thread_current();
    recorder_heed_summons(SAFE_POINT_ZONE);
    uint32_t id = registry_is_current() ? site_admit_in(site, whole.category, thread) : 0;
    return zone_open(thread, id, sp, whole.context != 0 || count > 0 ? &extras : NULL);
}

/* Returns false, with nothing changed, if anything about the zone is unusual. `context` may be 0.
 */
static inline __attribute__((always_inline)) bool
zone_begin_quickly(const tacho_site_ *site, uint64_t context, uintptr_t sp, tacho_zone *token)
{
    struct live_thread *thread = thread_self;
    struct channel *channel = &thread->channels[CHANNEL_EVENTS];
    uint32_t id = site_id(site);
    if (UNLIKELY(channel_state(channel) != CHANNEL_FAST || !site_is_enabled(id)))
        return false;

    struct zone_stack *zones = thread->zones;
    uint32_t depth = zones_depth(zones);
    if (UNLIKELY(depth >= zones->capacity || recorder_is_summoned()))
        return false;

    channel_hold(channel);
    uint64_t start_ticks = clock_counter();
    *token = start_ticks;
    if (LIKELY(context != 0)) {
        *token |= TOKEN_EXTRAS;
        zone_context_enter(thread, &zones->zones[depth], context);
        atomic_store_explicit(&zones->zones[depth].flags, ZONE_HAS_CONTEXT, memory_order_relaxed);
    }
    zones_push(zones, depth, id, sp, start_ticks);
    channel_release_as(channel, CHANNEL_FAST);
    return true;
}

tacho_zone tacho_zone_begin_with_(tacho_site_ *site, const tacho_zone_options *options,
                                  const tacho_value *values, size_t count)
{
    tacho_zone token;
    if (LIKELY(count == 0 && options != NULL && options->size >= sizeof *options &&
               site_is_in(site, options->category)) &&
        LIKELY(zone_begin_quickly(site, options->context, CALLER_SP(), &token)))
        return token;
    return zone_begin_with_slowly(site, options, values, count, CALLER_SP());
}

tacho_zone tacho_zone_begin_(tacho_site_ *site)
{
    tacho_zone token;
    if (LIKELY(zone_begin_quickly(site, 0, CALLER_SP(), &token)))
        return token;
    return zone_begin_slowly(site, CALLER_SP());
}

static inline void zone_write_short(struct channel *channel, uint64_t record)
{
    /* A copy, which the store of the record cannot alias. */
    struct channel writer = {.block = channel->block, .fill = channel->fill};
    memcpy(channel_end(&writer), &record, sizeof record);
    channel_commit(&writer, sizeof record, 1);
    channel->fill = writer.fill;
}

static void zone_write(struct channel *channel, uint32_t site, uint64_t end_ticks,
                       uint64_t duration_ticks)
{
    uint8_t *at =
        channel_reserve(channel, RECORD_HEAD_BYTES + 3 * UINT_MAX_BYTES) + RECORD_HEAD_BYTES;
    if (((end_ticks - channel->clock_ticks) | duration_ticks) >> SHORT_ZONE_TICK_BITS == 0) {
        zone_write_short(channel,
                         short_zone(site, end_ticks - channel->clock_ticks, duration_ticks));
        channel->clock_ticks = end_ticks;
        return;
    }
    at = encode_time(at, &channel->clock_ticks, end_ticks, 0);
    at = encode_uint(at, site);
    at = encode_uint(at, duration_ticks);
    channel_commit_record(channel, RECORD_ZONE, at, 1);
}

/* `thread` and `channel` may be NULL, and `zone` is for a loose one. */
static void zone_account(struct live_thread *thread, struct channel *channel,
                         const struct open_zone *zone, uint32_t site, uint64_t end_ticks,
                         uint64_t duration_ticks, uintptr_t sp)
{
    /* Writing can fault or call the kernel, and a sample meanwhile is no longer in the zone. */
    bool has_context = thread != NULL && zone != NULL && open_zone_flags(zone) & ZONE_HAS_CONTEXT;
    uint64_t context = has_context ? context_current(thread) : 0;
    if (context != 0)
        zone_context_leave(thread, zone);

    totals_add(thread, channel, site, duration_ticks);
    bool is_over_budget = budget_check(thread, site, end_ticks, duration_ticks);
    if (duration_ticks <
        atomic_load_explicit(&site_rules[site].threshold_ticks, memory_order_relaxed))
        return;
    if (thread != NULL && fiber_is_excluded(thread->fiber))
        return;
    if (!is_over_budget && site_throttles(site, thread, end_ticks))
        return;
    if (thread == NULL || channel == NULL) {
        thread_count_unwritten(thread);
        return;
    }
    context_announce(thread, channel, context);
    if (zone != NULL && (open_zone_flags(zone) & ZONE_HAS_VALUES))
        zone_extras_write(thread, channel, zone, end_ticks, duration_ticks);
    else
        zone_write(channel, site, end_ticks, duration_ticks);
    if (site_stack(site) == SITE_STACK_ALWAYS)
        marker_write_stack(thread, channel, site, end_ticks, sp);
}

static bool stacked_zone_end(struct live_thread *thread, struct channel *channel, tacho_zone token,
                             uint64_t now_ticks, uintptr_t sp)
{
    uint32_t depth = thread != NULL ? zones_depth(thread->zones) : 0;
    while (depth > 0 && zone_start(&thread->zones->zones[depth - 1]) != token)
        depth--;
    if (depth == 0)
        return false;

    zones_abandon(thread, depth);
    struct open_zone *zone = &thread->zones->zones[depth - 1];
    zones_set_depth(thread->zones, depth - 1);
    zone_account(thread, channel, zone, zone_site(zone), now_ticks, ticks_between(token, now_ticks),
                 sp);
    if (open_zone_flags(zone) != 0)
        zone_extras_pop(thread, zone);
    return true;
}

static bool token_is_older_than_region(tacho_zone token, uint64_t now_ticks)
{
    return token_age_ticks(token, now_ticks) > now_ticks - recorder.region->identity.started.ticks;
}

static bool loose_zone_end(struct live_thread *thread, struct channel *channel, tacho_zone token,
                           uint64_t now_ticks, uintptr_t sp)
{
    uint32_t site = (token >> LOOSE_TIME_BITS) % SITE_ID_LIMIT;
    if (atomic_load_explicit(&loose_zone_count, memory_order_relaxed) <= 0 ||
        atomic_load_explicit(&site_rules[site].unusual_bits, memory_order_relaxed) == 0 ||
        token_is_older_than_region(token, now_ticks))
        return false;
    atomic_fetch_sub_explicit(&loose_zone_count, 1, memory_order_relaxed);
    zone_account(thread, channel, NULL, site, now_ticks, token_age_ticks(token, now_ticks), sp);
    return true;
}

/* A zone that was open at a fork is the parent's, and its end in the child is no mistake. */
static bool token_is_inherited(tacho_zone token, uint64_t now_ticks)
{
    return recorder.region->identity.parent_region_id != 0 &&
           token_is_older_than_region(token, now_ticks);
}

static __attribute__((noinline)) void zone_end_slowly(tacho_zone token, uintptr_t sp)
{
    struct live_thread *thread = thread_current();
    if (!registry_is_current() || recorder.is_halted)
        return;

    uint64_t now_ticks = recorder_now();
    struct channel *channel = thread_hold_channel(thread);
    bool was_open = token & TOKEN_LOOSE
                        ? loose_zone_end(thread, channel, token, now_ticks, sp)
                        : stacked_zone_end(thread, channel, token & ~TOKEN_EXTRAS, now_ticks, sp);
    if (channel != NULL)
        channel_release(channel);
    if (!was_open && !token_is_inherited(token, now_ticks))
        thread_count_loss(thread, LOSS_UNMATCHED, 1);
}

/* NULL until the slow path has counted a call of a site on the same page. */
static inline struct total *own_total_find(const struct live_thread *thread, uint32_t site)
{
    return LIKELY(site < TOTALS_PER_PAGE && thread->first_totals != NULL)
               ? &thread->first_totals[site]
               : totals_find(&thread->slot->totals, site);
}

/* Whether a zone is too long for the fast paths, or too far from the record before it. The 1 makes
 * even a zero-length zone unusual if its site has a histogram. */
static inline bool ticks_are_unusual(const struct site_rule *rule, uint64_t ticks)
{
    int64_t unusual_bits = atomic_load_explicit(&rule->unusual_bits, memory_order_relaxed);
    return ((ticks | 1) & unusual_bits) != 0;
}

static inline bool ticks_are_recorded(const struct site_rule *rule, uint64_t ticks)
{
    return ticks >= atomic_load_explicit(&rule->threshold_ticks, memory_order_relaxed);
}

/* Ends the innermost zone when nothing about it is unusual. Changes nothing if it returns false. */
static inline bool zone_end_quickly(struct live_thread *thread, struct channel *channel,
                                    tacho_zone token, uint64_t now_ticks)
{
    struct zone_stack *zones = thread->zones;
    uint32_t depth = zones_depth(zones);
    const struct open_zone *zone = &zones->floor + depth;
    if (UNLIKELY(zone_start(zone) != token))
        return false;

    uint32_t site = zone_site(zone);
    struct total *total = own_total_find(thread, site);
    if (UNLIKELY(total == NULL))
        return false;

    const struct site_rule *rule = &site_rules[site];
    uint64_t ticks = now_ticks - token;
    if (LIKELY(ticks_are_recorded(rule, ticks))) {
        uint64_t advance_ticks = now_ticks - channel->clock_ticks;
        if (UNLIKELY(ticks_are_unusual(rule, ticks | advance_ticks)) ||
            UNLIKELY(fill_bytes(channel->fill) + (int64_t)SHORT_ZONE_BYTES >
                     channel_fast_bytes(channel)))
            return false;
        channel->clock_ticks = now_ticks;
        zones_set_depth(zones, depth - 1);
        zone_write_short(channel, short_zone(site, advance_ticks, ticks));
    } else if (ticks_are_unusual(rule, ticks)) {
        return false;
    } else {
        zones_set_depth(zones, depth - 1);
    }
    total_add_own(total, ticks);
    return true;
}

/* The channel has room for both records. */
static inline void zone_write_short_in(struct channel *channel, uint64_t context, uint64_t record)
{
    uint8_t *start = channel_end(channel);
    uint8_t *at = start;
    if (context != channel->context) {
        channel->context = context;
        at = encode_context(at, context);
    }
    memcpy(at, &record, sizeof record);
    channel_commit(channel, (size_t)(at - start) + sizeof record, 1);
}

static inline void zone_pop_in_context(struct live_thread *thread, struct open_zone *zone,
                                       uint32_t depth)
{
    bool has_context = open_zone_flags(zone) != 0;
    zones_set_depth(thread->zones, depth - 1);
    if (LIKELY(has_context)) {
        zone_context_leave(thread, zone);
        atomic_store_explicit(&zone->flags, 0, memory_order_relaxed);
    }
}

/* As zone_end_quickly(), for a zone that has a context of its own, or one that the channel has yet
 * to learn. */
static inline bool zone_end_in_context(struct live_thread *thread, struct channel *channel,
                                       tacho_zone token, uint64_t now_ticks)
{
    uint32_t depth = zones_depth(thread->zones);
    struct open_zone *zone = &thread->zones->floor + depth;
    uint64_t start_ticks = token & ~TOKEN_EXTRAS;
    uint32_t flags = open_zone_flags(zone);
    if (UNLIKELY(zone_start(zone) != start_ticks || depth == 0 || flags > ZONE_HAS_CONTEXT))
        return false;

    uint32_t site = zone_site(zone);
    struct total *total = own_total_find(thread, site);
    if (UNLIKELY(total == NULL))
        return false;

    const struct site_rule *rule = &site_rules[site];
    uint64_t ticks = now_ticks - start_ticks;
    if (LIKELY(ticks_are_recorded(rule, ticks))) {
        uint64_t advance_ticks = now_ticks - channel->clock_ticks;
        if (UNLIKELY(ticks_are_unusual(rule, ticks | advance_ticks)) ||
            UNLIKELY(!owner_is_announced(thread, channel)) ||
            UNLIKELY(!channel_has_room(channel, CONTEXT_RECORD_MAX_BYTES + SHORT_ZONE_BYTES)))
            return false;
        uint64_t context = context_current(thread);
        channel->clock_ticks = now_ticks;
        if (UNLIKELY(flags == 0))
            channel_allow_fast(channel, true);
        zone_pop_in_context(thread, zone, depth);
        total_add_own(total, ticks);
        zone_write_short_in(channel, context, short_zone(site, advance_ticks, ticks));
    } else if (ticks_are_unusual(rule, ticks)) {
        return false;
    } else {
        zone_pop_in_context(thread, zone, depth);
        total_add_own(total, ticks);
    }
    return true;
}

/* Releases the event channel, which the caller holds. Kept apart so that it costs a plain zone
 * nothing. */
static __attribute__((noinline)) void
zone_end_otherwise(tacho_zone token, uintptr_t sp, uint64_t now_ticks, struct live_thread *thread)
{
    struct channel *channel = &thread->channels[CHANNEL_EVENTS];
    bool has_ended = zone_end_in_context(thread, channel, token, now_ticks);
    channel_release_as(channel, CHANNEL_FAST);
    if (UNLIKELY(!has_ended))
        zone_end_slowly(token, sp);
}

void tacho_zone_end_(tacho_zone zone)
{
    struct live_thread *thread = thread_self;
    struct channel *channel = &thread->channels[CHANNEL_EVENTS];
    if (UNLIKELY(channel_state(channel) != CHANNEL_FAST)) {
        zone_end_slowly(zone, CALLER_SP());
        return;
    }
    channel_hold(channel);
    uint64_t now_ticks = clock_counter();
    if (LIKELY(zone_end_quickly(thread, channel, zone, now_ticks)))
        channel_release_as(channel, CHANNEL_FAST);
    else
        zone_end_otherwise(zone, CALLER_SP(), now_ticks, thread);
}
