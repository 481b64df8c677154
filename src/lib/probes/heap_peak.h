/* Keeps the accounts of common/format/heap_peak.h. Takes no lock, and is safe in a signal handler.
 * Only samples come here, never the allocations between them. */
#pragma once

#include "common/format/heap_peak.h"

#pragma GCC visibility push(hidden)

/* For a new stack, before anybody else can see it. */
void heap_peak_join(struct heap_stack *stack, const char *allocator);

void heap_peak_count(struct heap_stack *stack, struct heap_amount amount, bool is_freed);

/* Records the level of the stack's account, if that has a track. */
void heap_peak_track(struct heap_stack *stack);

/* For before the memory is given back. If that ends a peak, reads the resident size: as the peak
 * begins, its pages have not been touched yet. */
void heap_peak_before_free(struct heap_stack *stack, uint64_t bytes);

/* Reads the resident size as the process ends. On Tacho's own stack. */
void heap_peak_finish(void);

#pragma GCC visibility pop
