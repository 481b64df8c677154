/* The sampled heap: the lives of blocks, and their sums by stack. */
#pragma once

#include "tool/analysis/scope.h"

/* Pairs the heap profiler's markers into the lives of sampled blocks. */

struct heap_block {
    const struct thread *thread; /* that allocated it */
    const char *allocator;       /* interned */
    const struct stack *stack;   /* may be NULL */
    uint64_t id;                 /* unique in its process */
    uint64_t size_bytes;
    uint64_t weight_bytes; /* what it stands for */
    int64_t allocated_ns;
    bool is_rest; /* it is what stayed of a mapping, so its bytes were allocated before */
    const struct thread *freer; /* NULL if it was live at the end of the window */
    int64_t freed_ns;
};

bool marker_is_of_heap(const struct marker_event *marker);

/* Whether heap_blocks_read() can give anything. */
bool recording_has_heap_markers(const struct recording *recording);

/* Gives, in no order, each block that the scope's threads allocated in its window. Memory is
 * bounded. `total`, which may be NULL, gets the recording's totals.
 */
bool heap_blocks_read(struct recording *recording, const struct scope *scope,
                      void (*block)(void *state, const struct heap_block *block),
                      void (*total)(void *state, const struct heap_total *total), void *state,
                      GError **error);

/* Bytes allocated and still live, by stack.
 *
 * As with zones, there are two sources. A process's totals cover all the time that its heap was
 * sampled. Markers know threads and times, but reach back only as far as the history does.
 */

struct heap_use {
    const struct process *process;
    const char *allocator;
    const struct stack *stack; /* may be NULL; of a group, that of one of its members */
    struct heap_amount allocated;
    struct heap_amount live;
};

struct heap {
    GArray *uses;      /* struct heap_use */
    bool uses_markers; /* some of them come from markers */
};

/* NULL on failure. */
struct heap *heap_read(struct recording *recording, const struct scope *scope, GError **error);

struct heap_spill {
    void *state;
    void (*add)(void *state, const struct heap_use *use);
};

/* The same, but totals whose stacks would be abridged go whole to `spill`, unless that is NULL. */
struct heap *heap_read_spilling(struct recording *recording, const struct scope *scope,
                                const struct heap_spill *spill, GError **error);
void heap_free(struct heap *heap);

enum heap_order {
    HEAP_BY_LIVE,
    HEAP_BY_ALLOCATED
};

/* Appends the label by which stacks are grouped. */
typedef void heap_labeller(GString *label, const struct stack *stack);

/* An array of struct heap_use, largest first, with one for each process, allocator and label.
 * Without a labeller, stacks are not told apart. */
GArray *heap_rank(const struct heap *heap, heap_labeller *labeller, enum heap_order order);

/* The true figure is within this many bytes of the estimate at least 19 times in 20. */
uint64_t heap_amount_margin(const struct heap_amount *amount);

static inline uint64_t heap_amount_blocks(const struct heap_amount *amount)
{
    return (amount->block_parts + HEAP_BLOCK_PARTS / 2) / HEAP_BLOCK_PARTS;
}
