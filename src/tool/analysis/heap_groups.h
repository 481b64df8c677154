/* What is known of the heap: by stack, and by group of allocators.
 *
 * A pool may take its memory from malloc, so the two are never added up. malloc and mmap form one
 * group in each process, any other allocator forms its own, and each group has its own peak.
 */
#pragma once

#include "tool/recording/model.h"

enum {
    HEAP_STEPS = 32,
    HEAP_MAX_TRENDS = 10
};

/* Live bytes in equal steps of time. */
struct heap_series {
    uint64_t steps[HEAP_STEPS]; /* the highest in each */
    uint64_t highest_bytes;
    uint64_t last_bytes;
};

struct heap_trend {
    const char *allocator;
    const struct stack *stack; /* may be NULL */
    struct heap_series series;
};

struct heap_timeline {
    int64_t from_ns;
    int64_t to_ns;
    struct heap_series total;
    GArray *trends; /* struct heap_trend, of the stacks that rose highest, highest first */
};

struct heap_group {
    uint32_t index;
    const struct process *process;
    const char *pool; /* NULL for malloc and mmap */
    struct heap_amount allocated;
    struct heap_amount live;

    bool has_peak;
    bool is_peak_stored; /* the process kept it; otherwise it comes from markers */
    bool is_main;        /* its peak counts as the process's */
    int64_t peak_ns;
    struct heap_amount peak;
    uint64_t held_bytes; /* by its stacks at the peak; off if it was copied as it changed */

    bool has_all_markers;
    struct heap_timeline *timeline; /* may be NULL */
    struct resident_reading resident[HEAP_MOMENT_COUNT];
};

struct heap_use {
    const struct process *process;
    const char *allocator;
    const struct stack *stack; /* may be NULL; of a sum, that of one of its members */
    const struct heap_group *group;
    struct heap_amount allocated;
    struct heap_amount live;
    struct heap_amount peak; /* live at the peak of its group */
};

void heap_group_free(struct heap_group *group);

/* The pool's name, or "malloc and mmap". */
const char *heap_group_name(const struct heap_group *group);

static inline void heap_amount_add(struct heap_amount *sum, const struct heap_amount *amount)
{
    sum->bytes += amount->bytes;
    sum->block_parts += amount->block_parts;
    sum->variance += amount->variance;
}

static inline uint64_t heap_amount_blocks(const struct heap_amount *amount)
{
    return (amount->block_parts + HEAP_BLOCK_PARTS / 2) / HEAP_BLOCK_PARTS;
}

/* The true figure is within this many bytes of the estimate at least 19 times in 20. */
uint64_t heap_amount_margin(const struct heap_amount *amount);

/* The same for what was live at a peak, out of all that was `allocated`. */
uint64_t heap_peak_margin(const struct heap_amount *peak, const struct heap_amount *allocated);

/* How a reading divides. Both are lower bounds, as untouched blocks can hide other memory. */
uint64_t resident_unexplained_bytes(const struct resident_reading *reading);
uint64_t resident_absent_bytes(const struct resident_reading *reading);

/* Whether its last reading may stand for the end. */
bool heap_group_has_end_reading(const struct heap_group *group);

/* Whether a reading at this level may stand for the peak. */
static inline bool heap_is_near_peak(uint64_t live_bytes, uint64_t peak_bytes)
{
    return live_bytes >= peak_bytes - peak_bytes / 10;
}
