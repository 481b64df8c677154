/* What the heap profiler keeps: totals by stack in the region, and a marker for each sample.
 *
 * The totals outlive any number of wraps, so they hold a leak that is days old. The markers know
 * times and threads. docs/profiling.md has their fields.
 */
#pragma once

#include "common/format/entries.h"

#define HEAP_ALLOC_NAME "heap.alloc"
#define HEAP_FREE_NAME "heap.free"
#define HEAP_REST_NAME "heap.rest" /* what stays of a mapping, after the free of the whole */
#define HEAP_MARKER_TYPE "tacho.heap"
#define HEAP_MALLOC "malloc" /* the name of the program's general allocator */
#define HEAP_MMAP "mmap"     /* that of its anonymous mappings */

/* The positions of the markers' fields. Stored: only append. */
enum {
    HEAP_FIELD_ALLOCATOR,
    HEAP_FIELD_ID,
    HEAP_FIELD_BYTES,
    HEAP_FIELD_WEIGHT,
    HEAP_FIELD_COUNT
};

enum {
    HEAP_NAME_MAX_BYTES = 63,
    HEAP_BLOCK_PARTS = 1024, /* blocks are counted in these, as a sample stands for a fraction */
};

/* Estimates, and the variance of the first in KiB squared. */
struct heap_amount {
    uint64_t bytes;
    uint64_t block_parts;
    uint64_t variance;
};

/* What a sampled block stands for. One that was sure to be sampled weighs its size. Otherwise the
 * variance is that of independent draws, which the sampler's never exceeds. */
static inline struct heap_amount heap_amount_of(uint64_t size_bytes, uint64_t weight_bytes)
{
    if (size_bytes == weight_bytes || size_bytes == 0)
        return (struct heap_amount){weight_bytes, HEAP_BLOCK_PARTS, 0};
    return (struct heap_amount){
        .bytes = weight_bytes,
        .block_parts = (weight_bytes * HEAP_BLOCK_PARTS + size_bytes / 2) / size_bytes,
        .variance = (weight_bytes * weight_bytes + (1 << 20) - 1) >> 20,
    };
}

struct heap_counters {
    _Atomic uint64_t bytes;
    _Atomic uint64_t block_parts;
    _Atomic uint64_t variance;
};

/* In the pool. Two can have the same name and stack. */
struct heap_stack {
    struct heap_counters allocated; /* any thread adds to these */
    struct heap_counters freed;

    /* Constant once it is in the list. */
    uint32_t older; /* the offset of the next */
    uint32_t name_bytes;
    uint32_t stack_bytes;
    uint8_t content[]; /* the allocator's name, then a stack field that keeps no frames */
};

/* An entry of SECTION_HEAP. */
struct heap_entry {
    struct heap_amount allocated;
    struct heap_amount freed;
    struct heap_amount peak; /* live at the peak of its account: common/format/heap_peak.h */
    struct cursor allocator;
    struct cursor stack;
};

ENTRY_FUNCTIONS(heap_entry, 2)
