/* Finds the innermost of many ranges, which may nest or overlap, that holds a position. */
#pragma once

#include <glib.h>
#include <stdint.h>

struct range {
    uint64_t start;
    uint64_t end; /* exclusive */
    void *value;
    const struct range *outer; /* the nearest earlier range that ends later */
};

/* Add every range, seal, then find. Free with g_array_unref(). */
GArray *ranges_new(void);
/* Ignores an empty or reversed range. */
void ranges_add(GArray *ranges, uint64_t start, uint64_t end, void *value);
/* Of equal ranges, keeps the one added first. */
void ranges_seal(GArray *ranges);
const struct range *ranges_find(const GArray *ranges, uint64_t position);
