/* Begins and ends zones.
 *
 * A token is the low 48 bits of the start time << 16 | a number << 2 | a tag. A stacked zone has an
 * entry on the thread's zone stack, and the number is its depth. When the stack is full, out of
 * reach or missing, the zone is loose: the number is its site, so the token alone is enough to
 * record it.
 */
#include "recorder/registry.h"
#include "recorder/sites.h"
#include "recorder/totals.h"

#include <tacho/zones.h>

enum {
    TOKEN_STACKED = 1,
    TOKEN_LOOSE = 2,
    TOKEN_TAG_MASK = 3,
    TOKEN_TIME_SHIFT = 16
};

/* Guards against a token that was never made, as after a goto past a zone's begin. */
static _Atomic int64_t loose_zone_count;

static inline tacho_zone token_make(uint64_t start_ticks, uint32_t number, uint32_t tag)
{
    return start_ticks << TOKEN_TIME_SHIFT | number << 2 | tag;
}

static inline uint32_t token_number(tacho_zone token)
{
    return (uint16_t)token >> 2;
}

static uint64_t token_age_ticks(tacho_zone token, uint64_t now_ticks)
{
    return (now_ticks - (token >> TOKEN_TIME_SHIFT)) << TOKEN_TIME_SHIFT >> TOKEN_TIME_SHIFT;
}

static inline uint32_t zones_depth(const struct zone_stack *zones)
{
    return atomic_load_explicit(&zones->depth, memory_order_relaxed);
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
    return token_make(start_ticks, depth + 1, TOKEN_STACKED);
}

static __attribute__((noinline)) tacho_zone zone_begin_slowly(tacho_site_ *site, uintptr_t sp)
{
    struct thread *thread = thread_current();
    uint32_t id = registry_is_current() ? site_admit(site, thread) : 0;
    if (id == 0)
        return 0;

    if (thread != NULL && zones_depth(thread->zones) < thread->zones->capacity &&
        lane_try_hold(&thread->lanes[LANE_EVENTS])) {
        struct zone_stack *zones = thread->zones;
        tacho_zone token = zones_push(zones, zones_depth(zones), id, sp, recorder_now());
        lane_release(&thread->lanes[LANE_EVENTS]);
        return token;
    }
    atomic_fetch_add_explicit(&loose_zone_count, 1, memory_order_relaxed);
    return token_make(recorder_now(), id, TOKEN_LOOSE);
}

tacho_zone tacho_zone_begin_(tacho_site_ *site)
{
    struct thread *thread = thread_self;
    struct lane *lane = &thread->lanes[LANE_EVENTS];
    uintptr_t sp = (uintptr_t)__builtin_dwarf_cfa();
    uint32_t id = site_id(site);
    if (UNLIKELY(lane_state(lane) != LANE_FAST || !site_is_enabled(id)))
        return zone_begin_slowly(site, sp);

    struct zone_stack *zones = thread->zones;
    uint32_t depth = zones_depth(zones);
    if (UNLIKELY(depth >= zones->capacity))
        return zone_begin_slowly(site, sp);

    lane_hold(lane);
    tacho_zone token = zones_push(zones, depth, id, sp, clock_counter());
    lane_release_as(lane, LANE_FAST);
    return token;
}

static inline void zone_write_short(struct lane *lane, uint32_t site, uint64_t end_ticks,
                                    uint64_t duration_ticks)
{
    uint64_t record = short_zone(site, end_ticks - lane->clock_ticks, duration_ticks);
    memcpy(lane_end(lane), &record, sizeof record);
    lane->clock_ticks = end_ticks;
    lane_commit(lane, sizeof record, 1);
}

static void zone_write(struct lane *lane, uint32_t site, uint64_t end_ticks,
                       uint64_t duration_ticks)
{
    uint8_t *at = lane_reserve(lane, RECORD_HEAD_BYTES + 3 * UINT_MAX_BYTES) + RECORD_HEAD_BYTES;
    if (((end_ticks - lane->clock_ticks) | duration_ticks) >> SHORT_ZONE_TICK_BITS == 0) {
        zone_write_short(lane, site, end_ticks, duration_ticks);
        return;
    }
    at = encode_time(at, &lane->clock_ticks, end_ticks, 0);
    at = encode_uint(at, site);
    at = encode_uint(at, duration_ticks);
    lane_commit_record(lane, RECORD_ZONE, at, 1);
}

/* `thread` and `lane` may be NULL. */
static void zone_account(struct thread *thread, struct lane *lane, uint32_t site,
                         uint64_t end_ticks, uint64_t duration_ticks)
{
    totals_add(thread, lane, site, duration_ticks);
    if (duration_ticks <
        atomic_load_explicit(&site_rules[site].threshold_ticks, memory_order_relaxed))
        return;
    if (lane != NULL)
        zone_write(lane, site, end_ticks, duration_ticks);
    else
        thread_count_unwritten(thread);
}

static bool stacked_zone_end(struct thread *thread, struct lane *lane, tacho_zone token,
                             uint64_t now_ticks)
{
    uint32_t depth = token_number(token);
    if (thread == NULL || depth == 0 || depth > zones_depth(thread->zones))
        return false;
    const struct open_zone *zone = &thread->zones->zones[depth - 1];
    uint64_t start_ticks = atomic_load_explicit(&zone->start_ticks, memory_order_relaxed);
    uint32_t site = atomic_load_explicit(&zone->site, memory_order_relaxed);
    if (token != token_make(start_ticks, depth, TOKEN_STACKED))
        return false;

    if (depth < zones_depth(thread->zones))
        thread_count_loss(thread, LOSS_ABANDONED, zones_depth(thread->zones) - depth);
    zones_set_depth(thread->zones, depth - 1);
    /* Counters on two cores can differ by a few ticks. */
    zone_account(thread, lane, site, now_ticks,
                 now_ticks > start_ticks ? now_ticks - start_ticks : 0);
    return true;
}

static bool token_is_older_than_region(tacho_zone token, uint64_t now_ticks)
{
    return token_age_ticks(token, now_ticks) > now_ticks - recorder.region->identity.started.ticks;
}

static bool loose_zone_end(struct thread *thread, struct lane *lane, tacho_zone token,
                           uint64_t now_ticks)
{
    uint32_t site = token_number(token);
    if (atomic_load_explicit(&loose_zone_count, memory_order_relaxed) <= 0 ||
        atomic_load_explicit(&site_rules[site].unusual_ticks, memory_order_relaxed) == 0 ||
        token_is_older_than_region(token, now_ticks))
        return false;
    atomic_fetch_sub_explicit(&loose_zone_count, 1, memory_order_relaxed);
    zone_account(thread, lane, site, now_ticks, token_age_ticks(token, now_ticks));
    return true;
}

/* A zone that was open at a fork is the parent's, and its end in the child is no mistake. */
static bool token_is_inherited(tacho_zone token, uint64_t now_ticks)
{
    return recorder.region->identity.parent_region_id != 0 &&
           token_is_older_than_region(token, now_ticks);
}

static __attribute__((noinline)) void zone_end_slowly(tacho_zone token)
{
    struct thread *thread = thread_current();
    if (!registry_is_current())
        return;

    uint64_t now_ticks = recorder_now();
    struct lane *lane = thread_hold_lane(thread);
    bool was_open = (token & TOKEN_TAG_MASK) == TOKEN_LOOSE
                        ? loose_zone_end(thread, lane, token, now_ticks)
                        : stacked_zone_end(thread, lane, token, now_ticks);
    if (lane != NULL)
        lane_release(lane);
    if (!was_open && !token_is_inherited(token, now_ticks))
        thread_count_loss(thread, LOSS_UNMATCHED, 1);
}

/* Ends the innermost zone when nothing about it is unusual. Changes nothing if it returns false. */
static inline bool zone_end_quickly(struct thread *thread, struct lane *lane, tacho_zone token)
{
    uint64_t now_ticks = clock_counter();
    struct zone_stack *zones = thread->zones;
    uint32_t depth = zones_depth(zones);
    if (UNLIKELY(depth == 0))
        return false;

    const struct open_zone *zone = &zones->zones[depth - 1];
    uint64_t start_ticks = atomic_load_explicit(&zone->start_ticks, memory_order_relaxed);
    uint32_t site = atomic_load_explicit(&zone->site, memory_order_relaxed);
    uint64_t ticks = now_ticks - start_ticks;
    const struct site_rule *rule = &site_rules[site];
    struct total *total = totals_find(&thread->slot->totals, site);
    if (UNLIKELY(token != token_make(start_ticks, depth, TOKEN_STACKED) || total == NULL ||
                 ticks >= atomic_load_explicit(&rule->unusual_ticks, memory_order_relaxed)))
        return false;

    bool is_kept = ticks >= atomic_load_explicit(&rule->threshold_ticks, memory_order_relaxed);
    if (UNLIKELY(is_kept && (!lane_has_room(lane, SHORT_ZONE_BYTES) ||
                             (now_ticks - lane->clock_ticks) >> SHORT_ZONE_TICK_BITS != 0)))
        return false;

    zones_set_depth(zones, depth - 1);
    total_add_own(total, ticks);
    if (LIKELY(is_kept))
        zone_write_short(lane, site, now_ticks, ticks);
    return true;
}

void tacho_zone_end_(tacho_zone zone)
{
    struct thread *thread = thread_self;
    struct lane *lane = &thread->lanes[LANE_EVENTS];
    if (LIKELY(lane_state(lane) == LANE_FAST)) {
        lane_hold(lane);
        bool has_ended = zone_end_quickly(thread, lane, zone);
        lane_release_as(lane, LANE_FAST);
        if (LIKELY(has_ended))
            return;
    }
    zone_end_slowly(zone);
}
