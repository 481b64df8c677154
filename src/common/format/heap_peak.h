/* The heap at its peak: how large it was, when, and what each stack held then.
 *
 * An account sums the live bytes of allocators that do not take their memory from each other:
 * malloc and mmap share one, and any other has its own. Its peak only rises, so the peak's size
 * also serves as its name.
 *
 * Nothing is copied at a new peak. Each stack sums its changes since the peak that it last saw, and
 * starts again when it sees a higher one. So a stack held at the peak what it holds now, less that
 * sum if the sum belongs to this peak. Once the changes in progress are done, those figures add up
 * to the peak exactly, by which a reader knows that its copy is consistent.
 */
#pragma once

#include "common/format/heap.h"

#include <stddef.h>
#include <string.h>

#define HEAP_TRACK_NAME "Live heap" /* a gauge of the system's account */

enum {
    HEAP_MAX_POOLS = 64, /* that have an account */
    HEAP_PEAK_PARTS = 64 /* the heap is at its peak while it lacks no more than one of these */
};

/* A value and the peak that it belongs to. Both change in one atomic step. */
union heap_tagged {
    struct {
        _Atomic uint64_t peak_bytes;
        _Atomic uint64_t value;
    };
    unsigned __int128 both;
};

/* The kernel's count of resident memory at one moment. */
struct heap_residence {
    uint64_t ticks; /* 0 if there is none */
    uint64_t heap_bytes;
    uint64_t anonymous_bytes;
    uint64_t file_bytes;
    uint64_t shared_bytes;
};

enum heap_moment {
    HEAP_AT_PEAK,
    HEAP_AT_END,
    HEAP_MOMENT_COUNT
};

/* In the pool. */
struct heap_account {
    union heap_tagged live; /* the peak, and the bytes live now */
    union heap_tagged peak_ticks;

    /* Of the system's account, while the process has one thread. Each is a seqcount latch. */
    struct heap_residence_latch {
        _Atomic uint64_t count;
        struct heap_residence copies[2];
    } residences[HEAP_MOMENT_COUNT];

    /* Constant once it is in the list. */
    uint32_t older;                     /* the offset of the next */
    char pool[HEAP_NAME_MAX_BYTES + 1]; /* the allocator's name; empty for the system's */
    uint32_t is_pool;
};

/* Follows the content of each struct heap_stack, in a region that has accounts. */
struct heap_stack_tail {
    /* Sums of changes, modulo 2^64. */
    union heap_tagged bytes;
    union heap_tagged block_parts;
    union heap_tagged variance;
    uint32_t account; /* its offset, or 0; constant */
};

/* From the start of the struct heap_stack. */
static inline size_t heap_stack_tail_offset(size_t name_bytes, size_t stack_bytes)
{
    size_t alignment = _Alignof(struct heap_stack_tail);
    size_t end = offsetof(struct heap_stack, content) + name_bytes + stack_bytes;
    return (end + alignment - 1) / alignment * alignment;
}

static inline bool heap_is_pool(const char *allocator)
{
    return strcmp(allocator, HEAP_MALLOC) != 0 && strcmp(allocator, HEAP_MMAP) != 0;
}

static inline bool heap_is_at_peak(uint64_t live_bytes, uint64_t peak_bytes)
{
    return live_bytes >= peak_bytes - peak_bytes / HEAP_PEAK_PARTS;
}

/* An entry of SECTION_HEAP_PEAKS. */
struct heap_peak_entry {
    uint64_t is_pool;
    uint64_t bytes;
    uint64_t ticks;
    struct heap_residence residences[HEAP_MOMENT_COUNT];
    struct cursor pool;
};

ENTRY_FUNCTIONS(heap_peak_entry, 1)
