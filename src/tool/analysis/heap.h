/* Bytes allocated and still live, by stack.
 *
 * As with zones, there are two sources. A process's totals cover all the time that its heap was
 * sampled. Markers know threads and times, but reach back only as far as the history does.
 */
#pragma once

#include "tool/analysis/scope.h"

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
void heap_free(struct heap *heap);

enum heap_order {
    HEAP_BY_LIVE,
    HEAP_BY_ALLOCATED
};

/* Appends the words by which stacks are told apart. */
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
