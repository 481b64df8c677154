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
    TOTALS_PER_PAGE = 128,
};

struct total {
    _Atomic uint64_t calls;
    _Atomic uint64_t ticks;
    _Atomic uint64_t max_ticks;
};

/* Offsets of arrays of TOTALS_PER_PAGE totals in the pool, indexed by site id / TOTALS_PER_PAGE. */
struct totals_directory {
    _Atomic uint32_t pages[SITE_ID_LIMIT / TOTALS_PER_PAGE];
};
