/* What a percentile means, in the program and in the command. */
#pragma once

#include <stdint.h>

/* The nearest rank among `count` sorted values, from 1. `percent` is from 0 to 100, and counts to
 * four decimal places. */
static inline uint64_t percentile_rank(uint64_t count, double percent)
{
    /* In integers, because 7% of 100 in doubles is a little over 7, and would round up to 8. */
    const uint64_t million = 1000000;
    uint64_t millionths = (uint64_t)(percent * 20000 + 1) / 2;
    uint64_t rank =
        count / million * millionths + (count % million * millionths + million - 1) / million;
    return rank > 0 ? rank : 1;
}
