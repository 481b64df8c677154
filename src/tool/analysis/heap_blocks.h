/* Pairs the heap profiler's markers into the lives of sampled blocks. */
#pragma once

#include "tool/analysis/scope.h"

struct heap_block {
    const struct thread *thread; /* that allocated it */
    const char *allocator;       /* lasts for good */
    const struct stack *stack;   /* may be NULL */
    uint64_t id;                 /* unique in its process */
    uint64_t size_bytes;
    uint64_t weight_bytes; /* what it stands for */
    int64_t allocated_ns;
    const struct thread *freer; /* NULL if it was live at the end of the window */
    int64_t freed_ns;
};

bool marker_is_of_heap(const struct marker_event *marker);

/* Whether heap_blocks_read() can give anything. */
bool recording_has_heap_markers(const struct recording *recording);

/* Gives, in no order, each block that the scope's threads allocated in its window. Memory grows
 * with the blocks that are live at once. `total`, which may be NULL, gets the recording's totals.
 */
bool heap_blocks_read(struct recording *recording, const struct scope *scope,
                      void (*block)(void *state, const struct heap_block *block),
                      void (*total)(void *state, const struct heap_total *total), void *state,
                      GError **error);
