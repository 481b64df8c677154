/* What is behind tacho_totals and tacho_total. Not for signal handlers. */
#pragma once

#include "common/format/totals.h"

#include <tacho/totals.h>

struct tacho_total {
    char *name;
    uint64_t calls;
    uint64_t ticks;
    uint64_t max_ticks;
    bool is_max_bound; /* in a difference: no call was longer, but perhaps none was as long */
    double tick_seconds;
    uint64_t histogram_calls;
    size_t bucket_count; /* the buckets after these are empty */
    uint64_t *buckets;
};

struct tacho_totals {
    size_t count;
    struct tacho_total totals[]; /* sorted by name; each has calls */
};

/* Each returns NULL or false if there is no memory. */
tacho_totals *totals_table_new(size_t capacity);
tacho_total *totals_table_append(tacho_totals *totals, const char *name);
bool total_add_to_bucket(tacho_total *total, size_t bucket, uint64_t calls);
