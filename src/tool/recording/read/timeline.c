#include "tool/recording/read/timeline.h"

enum {
    TICK_MAX_NS = 1000
};

void timeline_add(struct timeline *timeline, struct clock_reading reading)
{
    if (reading.monotonic_ns == 0)
        return;
    if (timeline->first.monotonic_ns == 0 || reading.monotonic_ns < timeline->first.monotonic_ns)
        timeline->first = reading;
    struct boot *boot = timeline->boot;
    if (boot && (boot->first.monotonic_ns == 0 || reading.monotonic_ns < boot->first.monotonic_ns))
        boot->first = reading;
    if (reading.monotonic_ns > timeline->last.monotonic_ns)
        timeline->last = reading;
}

bool timeline_settle(struct timeline *timeline, enum clock_kind kind, uint64_t start_unix_ns)
{
    const struct clock_reading *first = &timeline->first;
    const struct clock_reading *last = &timeline->last;
    const struct clock_reading *anchor = timeline->boot ? &timeline->boot->first : first;
    timeline->first_ns = time_limit((__int128_t)anchor->unix_ns - start_unix_ns +
                                    first->monotonic_ns - anchor->monotonic_ns);
    timeline->tick_length = UINT64_C(1) << TICK_FRACTION_BITS;
    if (kind == CLOCK_KIND_MONOTONIC)
        return true;

    uint64_t ticks = last->ticks - first->ticks;
    uint64_t length_ns = last->monotonic_ns - first->monotonic_ns;
    if (last->ticks <= first->ticks || length_ns / ticks > TICK_MAX_NS)
        return false;
    timeline->tick_length = (uint64_t)(((__uint128_t)length_ns << TICK_FRACTION_BITS) / ticks);
    return true;
}

int64_t timeline_far_ns(const struct timeline *timeline, uint64_t ticks)
{
    __int128_t since =
        (__int128_t)(int64_t)(ticks - timeline->first.ticks) * (int64_t)timeline->tick_length;
    return time_limit(timeline->first_ns + (since >> TICK_FRACTION_BITS));
}
