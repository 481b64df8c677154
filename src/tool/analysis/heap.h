/* Bytes allocated, still live and live at the peak, by stack.
 *
 * As with zones, there are two sources. A process's totals cover all the time that its heap was
 * sampled. Markers know threads and times, but reach back only as far as the history does.
 */
#pragma once

#include "tool/analysis/heap_blocks.h"
#include "tool/analysis/heap_groups.h"

/* How much to find out. Each includes the one before. */
enum heap_depth {
    HEAP_SUMS,
    HEAP_WITH_PEAKS,
    HEAP_WITH_TIMELINES, /* and readings of resident memory; this always reads the markers */
};

struct heap {
    enum heap_depth depth;
    GArray *uses;      /* struct heap_use */
    GPtrArray *groups; /* highest peak first */
    bool uses_markers; /* some of the sums come from markers */
    bool is_whole;     /* it is all of its processes' heaps, so it compares with their memory */
};

/* Takes totals whose stacks would be abridged, whole. */
struct heap_spill {
    void *state;
    void (*add)(void *state, const struct heap_use *use);
};

/* `spill` may be NULL. Returns NULL on failure. */
struct heap *heap_gather(struct recording *recording, const struct scope *scope,
                         enum heap_depth depth, const struct heap_spill *spill, GError **error);
void heap_free(struct heap *heap);

enum heap_order {
    HEAP_BY_LIVE,
    HEAP_BY_ALLOCATED,
    HEAP_BY_PEAK,
};

static inline const struct heap_amount *heap_use_amount(const struct heap_use *use,
                                                        enum heap_order order)
{
    return order == HEAP_BY_LIVE   ? &use->live
           : order == HEAP_BY_PEAK ? &use->peak
                                   : &use->allocated;
}

/* Appends the label by which stacks are grouped. */
typedef void heap_labeller(GString *label, const struct stack *stack);

/* An array of struct heap_use, largest first, with one for each process, allocator and label.
 * Without a labeller, stacks are not told apart. */
GArray *heap_rank(const struct heap *heap, heap_labeller *labeller, enum heap_order order);

/* "grow (table.c:12) ← insert ← serve", or "[unknown]" for NULL. */
void heap_callers_append(GString *label, const struct stack *stack);
