/* Samples allocations, for the wrappers of malloc, jemalloc's hooks and tacho/heap.h.
 *
 * The bytes that a thread allocates in blocks below the interval are cut into runs of that
 * length, and one byte of each is sampled at random (stratified sampling). A block weighs the
 * interval for each sampled byte that it holds, so its expected weight is its size, whatever the
 * pattern of allocations. A larger block is always sampled and weighs its size.
 *
 * Unless it says otherwise, everything here is safe in a signal handler and keeps errno.
 */
#pragma once

#include "lib/core/recorder.h"
#include "lib/probes/heap_tables.h"

/* What every allocation and every free reads. */
struct heap_rules {
    _Atomic uint64_t interval_bytes; /* 0 while nothing is sampled */
    /* The number of live samples in each bucket; NULL until sampling first starts. */
    const _Atomic uint8_t *_Atomic bucket_counts;
};

extern __attribute__((visibility("hidden"))) struct heap_rules heap_rules;

/* For the wrappers of malloc, which do not count when jemalloc's hooks do. */
extern __attribute__((visibility("default"))) struct heap_rules
    heap_wrapper_rules __asm__("tacho_heap_rules_");

/* What the thread may allocate before the next sampled byte. The preload library counts it down. */
extern __attribute__((visibility("default"))) THREAD_LOCAL uint64_t tacho_heap_left_;

/* True if the allocation is not sampled. Otherwise heap_allocated() must be called. */
static inline bool heap_passes(const struct heap_rules *rules, size_t size_bytes)
{
    uint64_t interval_bytes = atomic_load_explicit(&rules->interval_bytes, memory_order_relaxed);
    if (interval_bytes == 0)
        return true;
    if (UNLIKELY(size_bytes >= interval_bytes || size_bytes > tacho_heap_left_))
        return false;
    tacho_heap_left_ -= size_bytes;
    return true;
}

/* Whoever frees a block has learnt of it after its allocation, and so sees its count. */
static inline bool heap_may_be_sampled(const struct heap_rules *rules, const void *block)
{
    const _Atomic uint8_t *counts =
        atomic_load_explicit(&rules->bucket_counts, memory_order_relaxed);
    return counts != NULL &&
           UNLIKELY(atomic_load_explicit(&counts[heap_bucket_of(block)], memory_order_relaxed));
}

struct heap_allocation {
    const char *allocator;
    const void *block; /* NULL if it failed */
    size_t size_bytes;
    uintptr_t caller_sp;
    bool hides_module; /* the caller's own library is left off the stack */
};

void heap_allocated(const struct heap_allocation *allocation);

/* For before the block can be handed out again. */
void heap_freed(const char *allocator, const void *block);

/* heap_freed() in two steps, around a call of realloc that may fail and leave the block live. */
bool heap_detach(const void *block, struct heap_sample *sample);
void heap_settle(const void *block, const struct heap_sample *sample, bool was_freed);

/* The rest is for memory that is counted exactly, and whose samples the caller keeps. It runs on
 * Tacho's own stack. */

/* Leaves the sample's id 0 if nothing is sampled now, or there is no room. */
void heap_sample_open(const struct heap_allocation *allocation, struct heap_sample *sample);

uint64_t heap_sample_next_id(void);

/* For before the kernel takes back so many bytes, of this sample and others. */
void heap_sample_before_close(const struct heap_sample *sample, uint64_t bytes);

/* Frees what `rests` do not keep of the sample. They have its stack, and new ids. */
void heap_sample_close(const char *allocator, const struct heap_sample *sample,
                       const struct heap_sample *rests, size_t rest_count);
