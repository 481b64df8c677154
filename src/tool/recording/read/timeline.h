/* Turns ticks into the recording's nanoseconds.
 *
 * All processes of one boot share a timeline, so their events stay in order against each other. A
 * tick's length comes from the two clock readings that lie farthest apart.
 */
#pragma once

#include "common/format/region.h"

#include <stdbool.h>

/* The clocks of one boot are related through CLOCK_MONOTONIC, since the date can be stepped. */
struct boot {
    struct clock_reading first; /* of all its timelines */
};

struct timeline {
    struct boot *boot;          /* NULL for a timeline that stands alone */
    struct clock_reading first; /* zeroes until there is a reading */
    struct clock_reading last;
    /* Set by timeline_settle(). */
    int64_t first_ns;
    uint64_t tick_length; /* in nanoseconds << TICK_FRACTION_BITS */
};

enum {
    TICK_FRACTION_BITS = 40,
    NEAR_TICK_BITS = 52, /* so many of the longest ticks still fit 63 bits with TIME_LIMIT_NS */
};

/* No time is farther than this from 0, so that two can be added or subtracted. */
#define TIME_LIMIT_NS (INT64_C(1) << 61)

void timeline_add(struct timeline *timeline, struct clock_reading reading);

/* Returns false if the readings do not give a tick's length; it is then taken as a nanosecond. */
bool timeline_settle(struct timeline *timeline, enum clock_kind kind, uint64_t start_unix_ns);

static inline int64_t time_limit(__int128_t time_ns)
{
    if (__builtin_expect((__uint128_t)(time_ns + TIME_LIMIT_NS) >> 62 == 0, 1))
        return (int64_t)time_ns;
    return time_ns < 0 ? -TIME_LIMIT_NS : TIME_LIMIT_NS;
}

/* timeline_ns() for any time at all. */
int64_t timeline_far_ns(const struct timeline *timeline, uint64_t ticks);

static inline int64_t timeline_ns(const struct timeline *timeline, uint64_t ticks)
{
    uint64_t since = ticks - timeline->first.ticks;
    if (__builtin_expect(since >> NEAR_TICK_BITS != 0, 0))
        return timeline_far_ns(timeline, ticks);
    /* Two multiplications are faster than one and a shift of 128 bits. */
    uint64_t fraction = timeline->tick_length << (64 - TICK_FRACTION_BITS);
    uint64_t since_ns = since * (timeline->tick_length >> TICK_FRACTION_BITS) +
                        (uint64_t)((__uint128_t)since * fraction >> 64);
    int64_t time_ns = timeline->first_ns + (int64_t)since_ns;
    return time_ns < TIME_LIMIT_NS ? time_ns : TIME_LIMIT_NS;
}

/* The reverse, for a time after the first reading. */
static inline uint64_t timeline_ticks(const struct timeline *timeline, int64_t time_ns)
{
    __uint128_t since = (__uint128_t)(time_ns - timeline->first_ns) << TICK_FRACTION_BITS;
    return timeline->first.ticks + (uint64_t)(since / (timeline->tick_length ?: 1));
}

static inline uint64_t timeline_length_ns(const struct timeline *timeline, uint64_t ticks)
{
    return (uint64_t)time_limit(
        (__int128_t)((__uint128_t)ticks * timeline->tick_length >> TICK_FRACTION_BITS));
}

/* The reverse of the next. A time before the boot gives 1, since 0 stands for none. */
static inline uint64_t timeline_to_monotonic(const struct timeline *timeline, int64_t time_ns)
{
    __int128_t monotonic_ns =
        (__int128_t)time_ns - timeline->first_ns + timeline->first.monotonic_ns;
    return monotonic_ns > 0 ? (uint64_t)monotonic_ns : 1;
}

/* As timeline_ns(), for a time by CLOCK_MONOTONIC. */
static inline int64_t timeline_monotonic_ns(const struct timeline *timeline, uint64_t monotonic_ns)
{
    return time_limit((__int128_t)timeline->first_ns + monotonic_ns - timeline->first.monotonic_ns);
}
