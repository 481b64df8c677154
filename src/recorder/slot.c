#include "recorder/slot.h"

#include "recorder/area.h"
#include "recorder/recorder.h"

#include <sys/param.h>

enum {
    SLOT_BYTES = roundup(sizeof(struct slot), 64),
    ZONE_STACK_BYTES =
        roundup(sizeof(struct zone_stack) + THREAD_ZONE_DEPTH * sizeof(struct open_zone), 64),
};

uint32_t slot_size_bytes(void)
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
    slot->blocks[LANE_EVENTS] = slot->zone_stack + ZONE_STACK_BYTES;
    slot->blocks[LANE_SAMPLES] = slot->blocks[LANE_EVENTS] + EVENT_BLOCK_BYTES;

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

/* A slow reader can overlap the writer that comes two updates later, so the words are atomic. */
typedef uint64_t __attribute__((may_alias)) identity_word;

static void identity_copy(struct thread_identity *to, const struct thread_identity *from)
{
    for (size_t i = 0; i < sizeof *to / sizeof(identity_word); i++) {
        uint64_t word = __atomic_load_n((const identity_word *)from + i, __ATOMIC_ACQUIRE);
        __atomic_store_n((identity_word *)to + i, word, __ATOMIC_RELEASE);
    }
}

void slot_write_identity(struct slot *slot, const struct thread_identity *identity)
{
    uint64_t count = atomic_load_explicit(&slot->identity_count, memory_order_relaxed) + 1;
    identity_copy(&slot->identity[count % 2], identity);
    /* Pairs with the acquire in slot_read_identity(), and a reader's. */
    atomic_store_explicit(&slot->identity_count, count, memory_order_release);
}

void slot_read_identity(const struct slot *slot, struct thread_identity *identity)
{
    uint64_t count;
    do {
        count = atomic_load_explicit(&slot->identity_count, memory_order_acquire);
        identity_copy(identity, &slot->identity[count % 2]);
    } while (count != atomic_load_explicit(&slot->identity_count, memory_order_relaxed));
}
