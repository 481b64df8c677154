/* A set of positions in numbered streams, kept as ranges. Adding in order takes constant time. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

struct range_set;

struct range_set *range_set_new(void);
void range_set_free(struct range_set *set);

/* Adds the positions from `begin` up to but not including `end`. Returns how many were new. */
uint64_t range_set_add(struct range_set *set, uint32_t stream, uint64_t begin, uint64_t end);

bool range_set_has(const struct range_set *set, uint32_t stream, uint64_t position);

/* Calls `take` for each range, in order. */
void range_set_each(const struct range_set *set,
                    void (*take)(void *state, uint32_t stream, uint64_t begin, uint64_t end),
                    void *state);

struct range_set *range_set_copy(const struct range_set *set);

/* How many positions are missing below the highest of each stream. */
uint64_t range_set_holes(const struct range_set *set);
