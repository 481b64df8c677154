/* Bars of a logarithmic histogram of durations, four to each doubling. */
#pragma once

#include <stdint.h>

enum {
    BARS_PER_DOUBLING = 4,
    BARS = 62 * BARS_PER_DOUBLING,
};

/* As in a floating-point number: the highest bit and the two after it. Not for negative ones. */
static inline unsigned bar_of(int64_t duration_ns)
{
    if (duration_ns < BARS_PER_DOUBLING)
        return duration_ns;
    unsigned shift = 61 - __builtin_clzll(duration_ns);
    return shift * BARS_PER_DOUBLING + (duration_ns >> shift);
}

static inline uint64_t bar_start_ns(unsigned bar)
{
    if (bar < BARS_PER_DOUBLING)
        return bar;
    return (uint64_t)(BARS_PER_DOUBLING + bar % BARS_PER_DOUBLING) << (bar / BARS_PER_DOUBLING - 1);
}
