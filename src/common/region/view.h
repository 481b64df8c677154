/* Checked access to a region that another process may be writing, or may have damaged.
 *
 * The layout is copied and checked once. Every offset read later is checked against it and against
 * the high-water mark, so no pointer from here leads outside the pages that exist.
 */
#pragma once

#include "common/format/region.h"
#include "common/format/slot.h"

#include <stddef.h>

/* How often a copy is tried while a writer keeps changing what is copied. */
enum {
    VIEW_ATTEMPTS = 16
};

struct view_area {
    const struct region_area *shared;
    uint32_t offset;
    uint32_t size_bytes;
};

struct view_ring {
    const struct ring *shared;
    const uint8_t *blocks;
    uint32_t max_blocks;
};

struct region_view {
    const struct region_header *header;
    struct view_area catalogue;
    struct view_area pool;
    struct view_ring rings[CHANNEL_COUNT];

    /* What a reader knows of a live process that does not keep the region up to date; else 0. */
    uint64_t parked_ticks; /* the time now, while its service thread is parked */
    pid_t threadless_pid;
    bool is_present; /* the process lives, or died just now, on the reader's clock */
};

bool view_init(struct region_view *view, const struct region_header *region, size_t size_bytes);

/* Returns the `bytes` at `offset` in the region, or NULL unless they are aligned and in use. */
const void *view_at(const struct region_view *view, const struct view_area *area, uint64_t offset,
                    size_t bytes);

/* No slot has an index as high as this. */
uint32_t view_slot_limit(const struct region_view *view);

struct slot_walk {
    const struct region_view *view;
    uint32_t offset;
    uint32_t steps_left; /* ends a list that has been damaged into a loop */
};

struct slot_walk slot_walk_begin(const struct region_view *view);

/* Returns NULL after the last slot. */
const struct slot *slot_walk_next(struct slot_walk *walk);

/* Copies the newer of two copies that a writer alternates between, and returns its count. */
uint64_t view_copy_newest(const _Atomic uint64_t *count, const void *copies, void *out,
                          size_t bytes);

/* The newer of what the process and its supervisor have found. */
void view_copy_status(const struct region_header *region, struct process_status *status);

/* Whether a counter still has the value that it had before the reads since. */
static inline bool view_is_unchanged(const _Atomic uint64_t *counter, uint64_t value)
{
    /* Pairs with the writer's release fence between changing the counter and what it guards. */
    atomic_thread_fence(memory_order_acquire);
    return atomic_load_explicit(counter, memory_order_relaxed) == value;
}

/* Reads a plain field exactly once, so that what is used is what was checked. */
static inline uint32_t view_read_once(const uint32_t *field)
{
    return *(const volatile uint32_t *)field;
}
