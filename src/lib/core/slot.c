#include "lib/core/slot.h"

#include "lib/core/area.h"
#include "lib/core/latch.h"
#include "lib/core/recorder.h"

#include <sys/param.h>

enum {
    SLOT_BYTES = roundup(sizeof(struct slot), 64),
    ZONE_STACK_BYTES =
        roundup(sizeof(struct zone_stack) + THREAD_ZONE_DEPTH * sizeof(struct open_zone), 64),
};

static uint32_t slot_size_bytes(void)
{
    return SLOT_BYTES + ZONE_STACK_BYTES + EVENT_BLOCK_BYTES + SAMPLE_BLOCK_BYTES;
}

struct slot *slot_create(uint32_t index)
{
    uint32_t offset = pool_allocate(POOL_SLOTS, slot_size_bytes());
    if (offset == 0)
        return NULL;

    struct slot *slot = region_at(recorder.region, offset);
    slot->index = index;
    slot->zone_stack = offset + SLOT_BYTES;
    slot->blocks[CHANNEL_EVENTS] = slot->zone_stack + ZONE_STACK_BYTES;
    slot->blocks[CHANNEL_SAMPLES] = slot->blocks[CHANNEL_EVENTS] + EVENT_BLOCK_BYTES;

    struct zone_stack *zones = region_at(recorder.region, slot->zone_stack);
    zones->capacity = THREAD_ZONE_DEPTH;
    atomic_store(&recorder.region->slot_count, index + 1);
    return slot;
}

void slot_join_list(struct slot *slot)
{
    struct region_header *region = recorder.region;
    slot->older_slot = atomic_load_explicit(&region->newest_slot, memory_order_relaxed);
    /* Pairs with a reader's acquire of the head. */
    atomic_store_explicit(&region->newest_slot, (uint32_t)((char *)slot - (char *)region),
                          memory_order_release);
}

void slot_write_identity(struct slot *slot, const struct thread_identity *identity)
{
    latch_write(&slot->identity_count, slot->identity, identity, sizeof *identity);
}

void slot_read_identity(const struct slot *slot, struct thread_identity *identity)
{
    latch_read(&slot->identity_count, slot->identity, identity, sizeof *identity);
}
