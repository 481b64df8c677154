/* Divides a region, and hands out its memory only after the pages are known to exist: writing to a
 * hole in a file on a full tmpfs would raise SIGBUS. */
#pragma once

#include "common/format/region.h"

#include <stddef.h>

/* Makes the pages exist. */
bool pages_reserve(void *memory, size_t size_bytes);

/* The same past the header, in which a failure is noted as an obstacle. */
bool region_reserve(struct region_header *region, uint32_t offset, size_t size_bytes);

/* Sets the areas and rings in the header of a new, zeroed region. */
void region_lay_out(struct region_header *region, uint32_t size_bytes);

/* Makes the first `end_bytes` of the area exist. */
bool area_reserve(struct region_header *region, struct region_area *area, uint32_t end_bytes);

/* What pool memory is for. Each use has a share, so that none can starve the others. */
enum pool_use {
    POOL_SLOTS,
    POOL_FIBERS, /* a part of the slots' share */
    POOL_HEAP,   /* likewise */
    POOL_THREAD_TOTALS,
    POOL_SHARED_TOTALS,
    POOL_HISTOGRAMS,
    POOL_USE_COUNT
};

/* Returns the offset of zeroed memory, aligned to a cache line, or 0. */
uint32_t pool_allocate(enum pool_use use, uint32_t size_bytes);

/* The most that a use can ever get. */
uint32_t pool_share_bytes(enum pool_use use);

/* Forgets the parent's allocations, in a forked child. */
void pool_reset(void);
