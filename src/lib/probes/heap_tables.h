/* The heap profiler's two tables: the totals by stack, and the samples that are live.
 *
 * Neither takes a lock. A forked child finds both empty, so it counts only its own allocations.
 */
#pragma once

#include "lib/core/stacks.h"

enum {
    HEAP_BUCKET_BITS = 15
};

/* A block that was sampled and has not been freed. */
struct heap_sample {
    uint64_t id;
    uint64_t size_bytes;
    uint32_t weight_bytes; /* 0 if it weighs its size */
    uint32_t stack;        /* the offset of its struct heap_stack */
};

static inline uint32_t heap_bucket_of(const void *block)
{
    return (uint32_t)((uintptr_t)block * UINT64_C(0x9e3779b97f4a7c15) >> (64 - HEAP_BUCKET_BITS));
}

/* Makes the tables if need be, and returns the counts of struct heap_rules, or NULL. */
const _Atomic uint8_t *heap_tables_open(void);

/* The offset of the totals for this name and stack. Without room, the offset of those for the name
 * and no stack, or else 0. */
uint32_t heap_stack_find(const char *allocator, struct encoded_stack stack);

/* Returns false if there is no room. */
bool heap_live_add(const void *block, const struct heap_sample *sample);

/* Removes the block's sample, if it has one. */
bool heap_live_take(const char *allocator, const void *block, struct heap_sample *sample);

/* Removes the samples of the blocks in a range, and calls `taken` for each. */
void heap_live_take_range(const char *allocator, uintptr_t start, size_t size_bytes,
                          void (*taken)(const char *allocator, const struct heap_sample *sample));
