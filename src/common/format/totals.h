/* Exact calls and time per site, however often the rings wrap.
 *
 * Each slot has a directory, and the region's header has one more. A site's total is the sum over
 * all of them. Counts stay when a slot passes to another thread, so they never run backwards.
 */
#pragma once

#include <stdatomic.h>
#include <stdint.h>

enum {
    SITE_ID_BITS = 14,
    SITE_ID_LIMIT = 1 << SITE_ID_BITS,
    SITE_ID_NONE = SITE_ID_LIMIT - 1, /* never given out */
    TOTALS_PER_PAGE = 128,
    HISTOGRAM_STEP_BITS = 6, /* the middle of a bucket is within 0.8% of all that it holds */
    HISTOGRAM_STEPS = 1 << HISTOGRAM_STEP_BITS,
    HISTOGRAM_ROWS = 64 - HISTOGRAM_STEP_BITS + 1,
    HISTOGRAM_BUCKETS = HISTOGRAM_ROWS * HISTOGRAM_STEPS,
};

struct total {
    _Atomic uint64_t calls;
    _Atomic uint64_t ticks;
    _Atomic uint64_t max_ticks;
    _Atomic uint32_t histogram;  /* offset of a struct histogram_rows, if it has one */
    _Atomic uint32_t is_spoiled; /* a call could not be added to a histogram, so the site's
                                    percentiles are unknown */
};

/* Calls by their length in ticks, in the buckets of common/format/percentile.h. A row is a power of
 * two, and is made on first use. */
struct histogram_rows {
    _Atomic uint32_t rows[HISTOGRAM_ROWS];
};

struct histogram_row {
    _Atomic uint64_t calls[HISTOGRAM_STEPS];
};

/* Offsets of arrays of TOTALS_PER_PAGE totals in the pool, indexed by site id / TOTALS_PER_PAGE. */
struct totals_directory {
    _Atomic uint32_t pages[SITE_ID_LIMIT / TOTALS_PER_PAGE];
};
