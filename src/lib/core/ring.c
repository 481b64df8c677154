#include "lib/core/ring.h"

#include "lib/core/area.h"
#include "lib/core/catalogue.h"
#include "lib/core/recorder.h"

#include <string.h>
#include <sys/param.h>

enum {
    MIN_STEP_BLOCKS = 2,
    MAX_STEP_BLOCKS = 16, /* keeps the pause of a writer that has to grow the ring short */
    MAX_AHEAD_BLOCKS = 1024,
    CLAIM_TRIES = 16,
    CACHE_LINE_BYTES = 64,
};

static struct block_header *ring_block(const struct ring *ring, uint32_t index)
{
    return region_at(recorder.region, ring->offset + index * ring->block_bytes);
}

/* Whoever changes `extent` first decides, so all agree on the size at which the ring wraps. */
static void ring_grow(struct ring *ring, uint32_t extent)
{
    uint32_t count = ring_block_count(extent);
    uint32_t step =
        MIN(MIN(MAX(count, MIN_STEP_BLOCKS), MAX_STEP_BLOCKS), ring->max_blocks - count);
    bool grew = region_reserve(recorder.region, ring->offset + count * ring->block_bytes,
                               (size_t)step * ring->block_bytes);
    uint32_t next = grew ? (count + step) << 1 | (count + step == ring->max_blocks) : extent | 1;

    if (atomic_compare_exchange_strong(&ring->extent, &extent, next) && !grew)
        catalogue_notice_no_room("Less history is kept than size= allows");
}

void ring_grow_ahead(struct ring *ring)
{
    uint64_t ticket = atomic_load(&ring->next_ticket);
    uint64_t wanted = ticket + MIN(ticket, MAX_AHEAD_BLOCKS);
    for (;;) {
        uint32_t extent = atomic_load(&ring->extent);
        if (ring_is_final(extent) || ring_block_count(extent) >= wanted)
            return;
        ring_grow(ring, extent);
    }
}

/* Returns the number of blocks that the ticket is to be divided by, or 0 if there are none. */
static uint32_t ring_take_ticket(struct ring *ring, uint64_t *ticket)
{
    for (;;) {
        *ticket = atomic_load(&ring->next_ticket);
        uint32_t extent = atomic_load(&ring->extent);
        uint32_t count = ring_block_count(extent);
        if (!ring_is_final(extent) && *ticket >= count)
            ring_grow(ring, extent);
        else if (count == 0 ||
                 atomic_compare_exchange_weak(&ring->next_ticket, ticket, *ticket + 1))
            return count;
    }
}

/* For each ring, the thread's last ticket and its block. */
static THREAD_LOCAL volatile struct {
    uint64_t ticket;
    struct block_header *block;
} last_claims[CHANNEL_COUNT];

void ring_abandon_claim(struct ring *ring)
{
    struct block_header *block = last_claims[ring - recorder.region->rings].block;
    uint64_t claimed = 2 * last_claims[ring - recorder.region->rings].ticket + 1;
    if (block != NULL)
        atomic_compare_exchange_strong(&block->sequence, &claimed, 0);
}

/* Returns a block whose sequence is odd, or NULL. */
static struct block_header *ring_claim_block(struct ring *ring)
{
    for (int i = 0; i < CLAIM_TRIES; i++) {
        uint64_t ticket;
        uint32_t count = ring_take_ticket(ring, &ticket);
        if (count == 0)
            return NULL;

        struct block_header *block = ring_block(ring, (uint32_t)(ticket % count));
        last_claims[ring - recorder.region->rings].ticket = ticket;
        last_claims[ring - recorder.region->rings].block = block;
        uint64_t sequence = atomic_load_explicit(&block->sequence, memory_order_relaxed);
        /* The acquire pairs with the release by the previous lap's writer in ring_publish(). */
        if (sequence % 2 == 0 && sequence <= 2 * ticket &&
            atomic_compare_exchange_strong_explicit(&block->sequence, &sequence, 2 * ticket + 1,
                                                    memory_order_acquire, memory_order_relaxed)) {
            /* Pairs with the fence before a reader's seqlock re-read of the sequence. */
            atomic_thread_fence(memory_order_release);
            return block;
        }
    }
    return NULL;
}

struct gather {
    const struct iovec *part;
    size_t offset;
};

static void gather_copy(struct gather *from, uint8_t *to, size_t size_bytes)
{
    while (size_bytes > 0) {
        size_t taken = MIN(size_bytes, from->part->iov_len - from->offset);
        to = mempcpy(to, (const uint8_t *)from->part->iov_base + from->offset, taken);
        size_bytes -= taken;
        from->offset += taken;
        if (from->offset == from->part->iov_len)
            *from = (struct gather){from->part + 1, 0};
    }
}

static uint32_t ring_piece_bytes(const struct ring *ring)
{
    return ring->block_bytes - (uint32_t)sizeof(struct block_header);
}

/* A lap of the ring is far larger than the cache, so the next block is fetched while its records
 * are being made. The ring has at least one block. */
static void ring_prefetch(const struct ring *ring)
{
    uint64_t ticket = atomic_load_explicit(&ring->next_ticket, memory_order_relaxed);
    uint32_t count = ring_block_count(atomic_load_explicit(&ring->extent, memory_order_relaxed));
    const char *next = (const char *)ring_block(ring, (uint32_t)(ticket % count));
    for (uint32_t offset = 0; offset < ring->block_bytes; offset += CACHE_LINE_BYTES)
        __builtin_prefetch(next + offset, 1);
}

void ring_publish(struct ring *ring, const struct block_header *header, uint64_t fill,
                  const struct iovec *parts)
{
    struct gather from = {parts, 0};

    for (uint32_t offset = 0; offset < fill_bytes(fill); offset += ring_piece_bytes(ring)) {
        struct block_header *block = ring_claim_block(ring);
        if (block == NULL)
            return;
        atomic_store_explicit(&block->fill, fill, memory_order_relaxed);
        block->number = header->number;
        block->events_before = header->events_before;
        block->events_before_owner = header->events_before_owner;
        block->base_ticks = header->base_ticks;
        block->slot_index = header->slot_index;
        block->piece_offset = offset;
        gather_copy(&from, block_data(block),
                    MIN(ring_piece_bytes(ring), fill_bytes(fill) - offset));

        uint64_t sequence = atomic_load_explicit(&block->sequence, memory_order_relaxed);
        /* Pairs with a reader's first load of the sequence. */
        atomic_store_explicit(&block->sequence, sequence + 1, memory_order_release);
        ring_prefetch(ring);
    }
}

bool ring_can_hold(const struct ring *ring, size_t data_bytes)
{
    return data_bytes <= BLOCK_MAX_DATA_BYTES &&
           data_bytes <= (size_t)ring->max_blocks * ring_piece_bytes(ring) / 4 * 3;
}
