/* Percentiles of any number of values, in bounded memory.
 *
 * The first HISTOGRAM_EXACT_VALUES values are kept as they are. One more moves them all into
 * buckets, 128 to each power of two, whose middle is within 0.4% of every value they hold.
 */
#pragma once

#include <stdbool.h>
#include <stdint.h>

enum {
    HISTOGRAM_EXACT_VALUES = 32768
};

/* Zeroed, it is empty. Count, sum, min and max are always exact. */
struct histogram {
    uint64_t count;
    uint64_t sum;
    uint64_t min;
    uint64_t max;

    uint64_t *values; /* while it is exact */
    uint64_t *buckets;
    bool is_sorted;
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
