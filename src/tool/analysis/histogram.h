/* Percentiles of any number of values, in bounded memory.
 *
 * The first HISTOGRAM_EXACT_VALUES values are kept as they are. One more moves them all into
 * buckets, 128 to each power of two, whose middle is within 0.4% of every value they hold.
 *
 * Histograms that share a store share a limit on memory. One that finds no room there keeps its
 * values in a scratch file, and gives the same answers.
 */
#pragma once

#include "tool/util/scratch.h"

#include <stdbool.h>
#include <stdint.h>

enum {
    HISTOGRAM_EXACT_VALUES = 32768
};

struct histogram_store {
    size_t free_bytes;
    struct scratch scratch; /* check it after the last value, and close it after the last use */
};

/* Zeroed, it is empty. Count, sum, min and max are always exact. */
struct histogram {
    uint64_t count;
    uint64_t sum;
    uint64_t min;
    uint64_t max;

    uint64_t *buckets;
    uint64_t *values; /* without buckets: those that are in memory */
    uint32_t value_count;
    uint32_t value_room;
    bool is_sorted;
    struct histogram_store *store; /* may be NULL; set it before the first value */
    struct scratch_stack spilled;
};

void histogram_add(struct histogram *histogram, uint64_t value);
void histogram_clear(struct histogram *histogram);

static inline bool histogram_is_exact(const struct histogram *histogram)
{
    return histogram->count <= HISTOGRAM_EXACT_VALUES;
}

/* The smallest value that `percent` of all values do not exceed (the nearest rank), or 0 if there
 * are none. `percent` is from 0 to 100, and counts to four decimal places. */
uint64_t histogram_percentile(struct histogram *histogram, double percent);
