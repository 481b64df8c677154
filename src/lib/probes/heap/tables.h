/* The heap profiler's two tables: the totals by stack, and the samples that are live.
 *
 * Neither takes a lock. A forked child finds both empty, so it counts only its own allocations.
 */
#pragma once

#include "common/format/heap.h"
#include "lib/core/stacks.h"
#include "lib/probes/heap/heap.h"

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
