#include "common/region/view.h"

#include <string.h>

static bool fits(uint64_t offset, uint64_t bytes, size_t region_bytes)
{
    return offset % 8 == 0 && offset >= sizeof(struct region_header) &&
           offset + bytes <= region_bytes;
}

static bool area_init(struct view_area *area, const struct region_area *shared, size_t region_bytes)
{
    area->shared = shared;
    area->offset = view_read_once(&shared->offset);
    area->size_bytes = view_read_once(&shared->size_bytes);
    return fits(area->offset, area->size_bytes, region_bytes);
}

static bool ring_init(struct region_view *view, enum channel_kind channel, size_t region_bytes)
{
    struct view_ring *ring = &view->rings[channel];
    ring->shared = &view->header->rings[channel];
    ring->max_blocks = view_read_once(&ring->shared->max_blocks);
    uint32_t offset = view_read_once(&ring->shared->offset);
    if (ring->shared->block_bytes != channel_block_bytes(channel) ||
        !fits(offset, (uint64_t)ring->max_blocks * channel_block_bytes(channel), region_bytes))
        return false;
    ring->blocks = region_at(view->header, offset);
    return true;
}

bool view_init(struct region_view *view, const struct region_header *region, size_t size_bytes)
{
    view->header = region;
    return size_bytes >= sizeof *region &&
           area_init(&view->catalogue, &region->catalogue, size_bytes) &&
           area_init(&view->pool, &region->pool, size_bytes) &&
           ring_init(view, CHANNEL_EVENTS, size_bytes) &&
           ring_init(view, CHANNEL_SAMPLES, size_bytes);
}

static uint32_t area_used_bytes(const struct view_area *area)
{
    /* Pairs with the release that raises the mark once the pages below it exist. */
    uint32_t used_bytes = atomic_load_explicit(&area->shared->used_bytes, memory_order_acquire);
    return used_bytes < area->size_bytes ? used_bytes : area->size_bytes;
}

const void *view_at(const struct region_view *view, const struct view_area *area, uint64_t offset,
                    size_t bytes)
{
    if (offset % 8 != 0 || offset < area->offset ||
        offset - area->offset + bytes > area_used_bytes(area))
        return NULL;
    return region_at(view->header, (uint32_t)offset);
}

uint32_t view_slot_limit(const struct region_view *view)
{
    return area_used_bytes(&view->pool) / sizeof(struct slot);
}

struct slot_walk slot_walk_begin(const struct region_view *view)
{
    /* Pairs with the release that adds a slot to the list. */
    uint32_t offset = atomic_load_explicit(&view->header->newest_slot, memory_order_acquire);
    return (struct slot_walk){.view = view, .offset = offset, .steps_left = view_slot_limit(view)};
}

const struct slot *slot_walk_next(struct slot_walk *walk)
{
    const struct slot *slot = view_at(walk->view, &walk->view->pool, walk->offset, sizeof *slot);
    if (!slot || walk->steps_left == 0)
        return NULL;
    walk->steps_left--;
    walk->offset = view_read_once(&slot->older_slot);
    return slot;
}

uint64_t view_copy_newest(const _Atomic uint64_t *count, const void *copies, void *out,
                          size_t bytes)
{
    uint64_t seen = 0;
    for (int attempt = 0; attempt < VIEW_ATTEMPTS; attempt++) {
        /* Pairs with the release that publishes a copy. */
        seen = atomic_load_explicit(count, memory_order_acquire);
        memcpy(out, (const uint8_t *)copies + seen % 2 * bytes, bytes);
        if (view_is_unchanged(count, seen))
            return seen;
    }
    memset(out, 0, bytes);
    return seen;
}

void view_copy_status(const struct region_header *region, struct process_status *status)
{
    const struct supervision *supervision = &region->supervision;
    struct supervised_status seen;
    view_copy_newest(&region->status_count, region->status, status, sizeof *status);
    view_copy_newest(&supervision->status_count, supervision->status, &seen, sizeof seen);
    if (seen.now.monotonic_ns <= status->now.monotonic_ns)
        return;
    status->now = seen.now;
    status->cpu_ns = seen.cpu_ns;
}
