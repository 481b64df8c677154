/* Buckets and ranks, for percentiles in the program and in the command. */
#pragma once

#include <stddef.h>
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

/* There are 2^step_bits buckets to each power of two, and small values each have their own. */
static inline size_t bucket_of(uint64_t value, unsigned step_bits)
{
    unsigned shift = 63 - step_bits - (unsigned)__builtin_clzll(value | 1U << step_bits);
    return ((size_t)shift << step_bits) + (value >> shift);
}

static inline uint64_t bucket_middle(size_t bucket, unsigned step_bits)
{
    size_t row = bucket >> step_bits;
    size_t shift = row > 0 ? row - 1 : 0;
    uint64_t low = (uint64_t)(bucket - (shift << step_bits)) << shift;
    return low + (UINT64_C(1) << shift) / 2;
}
