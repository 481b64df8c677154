/* The program's anonymous mappings, as ranges of addresses that do not overlap.
 *
 * A forked child finds none. Each call takes a lock, and time in the logarithm of their number.
 */
#pragma once

#include "lib/probes/heap.h"

enum {
    HEAP_MAX_RANGES = 1 << 17 /* twice the mappings that the kernel allows by default */
};

struct heap_range {
    uintptr_t start;
    uintptr_t end;
    uint64_t stamp;            /* tells which of two calls came first */
    bool is_reserved;          /* it has no access rights, and so is not counted */
    struct heap_sample sample; /* with an id of 0 if it is not counted */
};

/* Ranges that overlap these addresses, and of those: */
struct heap_range_query {
    uintptr_t start;
    uintptr_t end;
    uint64_t before_stamp;
    bool skips_reserved;
    bool skips_accessible;
};

/* Makes the table. Returns false if there is no memory. */
bool heap_ranges_open(void);

enum heap_range_outcome {
    HEAP_RANGE_ADDED,
    HEAP_RANGE_OVERLAPS,
    HEAP_RANGE_NO_ROOM,
};

enum heap_range_outcome heap_ranges_add(const struct heap_range *range);

/* Gives the lowest range that matches, whole. */
bool heap_ranges_find(const struct heap_range_query *query, struct heap_range *range);

struct heap_range_cut {
    struct heap_range whole;
    struct heap_range rests[2]; /* what stays of it, with samples of new ids */
    uint8_t rest_count;
    bool lacked_room; /* for one more */
};

/* Removes the query's addresses from the lowest range that matches, if any does. */
bool heap_ranges_cut(const struct heap_range_query *query, struct heap_range_cut *cut);
