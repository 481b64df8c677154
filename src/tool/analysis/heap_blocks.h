/* Pairs the heap profiler's markers into the lives of sampled blocks. */
#pragma once

#include "tool/analysis/scope.h"

struct heap_block {
    const struct thread *thread; /* that allocated it */
    const char *allocator;       /* interned */
    const struct stack *stack;   /* may be NULL */
    uint64_t id;                 /* unique in its process */
    uint64_t size_bytes;
    uint64_t weight_bytes; /* what it stands for */
    int64_t allocated_ns;
    bool is_rest;      /* it is what stayed of a mapping, so its bytes were allocated before */
    uint64_t whole_id; /* for a rest: the block that it stayed of, or 0 if that is unknown */
    const struct thread *freer; /* NULL if it was live at the end of the window */
    int64_t freed_ns;
};

bool marker_is_of_heap(const struct marker_event *marker);

/* Whether heap_blocks_read() can give anything. */
bool recording_has_heap_markers(const struct recording *recording);

typedef void heap_block_taker(void *state, const struct heap_block *block);

/* Gives, in no order, each block that the scope's threads allocated in its window. Memory is
 * bounded. */
bool heap_blocks_read(struct recording *recording, const struct scope *scope,
                      heap_block_taker *block, void *state, GError **error);

/* The same in steps, for a visitor that wants other events too. It passes each marker on to
 * heap_pairing_add(). Reading frees the pairing. */
struct heap_pairing *heap_pairing_new(const struct scope *scope, heap_block_taker *block,
                                      void *state);
void heap_pairing_add(void *pairing, const struct marker_event *marker);
bool heap_pairing_read(struct heap_pairing *pairing, struct recording *recording,
                       const struct visitor *visitor, GError **error);
