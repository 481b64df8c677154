/* Blocks of records, and the rings that keep the full ones.
 *
 * A slot has one open block per channel; slot and channel together are a stream. The writer appends
 * a record and commits it with one release store of `fill`. When the block is full, it copies it
 * into the channel's ring and only then reuses it under the next number. So every committed record
 * is in the slot or in the ring, or briefly in both, and a reader tells copies apart by number.
 *
 * `sequence` is a seqlock: it is odd while a block is being rewritten. A reader that sees the same
 * even sequence before and after its copy has a consistent block. A killed writer leaves it odd for
 * ever. In a slot, the odd value is 2 * events_before + 1, so even then a reader knows what it
 * missed.
 */
#pragma once

#include <stdatomic.h>
#include <stdbool.h>
#include <stdint.h>

/* Samples have their own channel, so that a flood of zones cannot evict the profile and a signal
 * handler never shares a block with the code it interrupted. Any record may be in either channel.
 */
enum channel_kind {
    CHANNEL_EVENTS,
    CHANNEL_SAMPLES,
    CHANNEL_COUNT
};

enum {
    EVENT_BLOCK_BYTES = 4096, /* header included */
    SAMPLE_BLOCK_BYTES = 2048,
    BLOCK_MAX_DATA_BYTES = 2 << 20, /* of a block that was written in pieces */
};

struct block_header {
    _Atomic uint64_t sequence;
    _Atomic uint64_t fill; /* events committed << 32 | bytes of data committed */
    uint64_t number;       /* counts the stream's blocks from 0 */
    /* Events in the stream before this block. A reader that finds more here than it has read knows
     * exactly how many it missed. */
    uint64_t events_before;
    uint64_t events_before_owner; /* the same when this block's first thread took the slot */
    uint64_t base_ticks;          /* the first record's time counts from here */
    uint32_t slot_index;
    /* A record too large for a block gets a block of its own, which goes straight into the ring in
     * pieces. They have equal headers but for this offset into the data; `fill` covers the whole.
     */
    uint32_t piece_offset;
};

/* Ticket t uses the block at t % ring_block_count(), and its sequence goes from any even number
 * below 2t + 1 to that, and to 2t + 2 when the copy is whole. A writer that finds the block still
 * odd from an earlier lap leaves its ticket unused and takes another. */
struct ring {
    _Alignas(64) _Atomic uint64_t next_ticket;
    /* Blocks whose pages exist << 1 | final. The ring grows during its first lap, and wraps only
     * once it is final: at max_blocks, or earlier if memory ran out. Load it after next_ticket. */
    _Atomic uint32_t extent;
    uint32_t max_blocks;
    uint32_t block_bytes;
    uint32_t offset;
};

static inline uint32_t ring_block_count(uint32_t extent)
{
    return extent >> 1;
}

static inline bool ring_is_final(uint32_t extent)
{
    return (extent & 1) != 0;
}

static inline uint32_t channel_block_bytes(enum channel_kind channel)
{
    return channel == CHANNEL_EVENTS ? EVENT_BLOCK_BYTES : SAMPLE_BLOCK_BYTES;
}

#define FILL_ONE_EVENT (UINT64_C(1) << 32)

static inline uint32_t fill_bytes(uint64_t fill)
{
    return (uint32_t)fill;
}

static inline uint32_t fill_events(uint64_t fill)
{
    return (uint32_t)(fill >> 32);
}

static inline uint8_t *block_data(const struct block_header *block)
{
    return (uint8_t *)(block + 1);
}
