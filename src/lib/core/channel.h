/* Appends records to one of a slot's open blocks.
 *
 * A channel has one writer at a time: whoever holds it. Only the slot's thread and its signal
 * handlers compete for it, and those nest, so holding needs no atomic exchange. A handler that
 * finds the event channel held takes the sample channel. Another thread writes to a channel only
 * before the slot's thread can, or after it is gone.
 */
#pragma once

#include "common/format/encode.h"
#include "common/format/slot.h"

#include <sys/uio.h>

enum channel_state {
    CHANNEL_CLOSED = 0, /* no slot, or memory that a fork has wiped */
    CHANNEL_FAST, /* free, and the inlined paths apply: the clock is the processor's counter */
    CHANNEL_FREE,
    CHANNEL_HELD,
};

struct channel {
    _Atomic uint8_t state;
    uint8_t kind;
    uint16_t capacity_bytes;
    /* Each half has its own writers, and the inlined paths read both with one load. */
    union {
        struct {
            _Atomic uint16_t fast_bytes; /* 0 while the context or owner is out of date */
            _Atomic int16_t fast_bar;    /* -1 while another thread bars those paths */
        };
        _Atomic int32_t fast_room;
    };
    uint64_t fill; /* as in the block, which readers share */
    uint64_t clock_ticks;
    struct block_header *block;
    struct slot *slot;
    uint64_t events_before_owner;
    uint64_t context; /* the last one written to the block */
    uint64_t owner;   /* likewise */
    char owner_name[THREAD_NAME_BYTES];
    uint16_t remembered_count;
};

_Static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__, "fast_bar has the sign of fast_room");

static inline enum channel_state channel_state(const struct channel *channel)
{
    return atomic_load_explicit(&channel->state, memory_order_relaxed);
}

static inline void channel_hold(struct channel *channel)
{
    atomic_store_explicit(&channel->state, CHANNEL_HELD, memory_order_relaxed);
    atomic_signal_fence(memory_order_seq_cst);
}

static inline void channel_release_as(struct channel *channel, enum channel_state state)
{
    /* Pairs with the acquire in channel_open(), when the slot passes to another thread. */
    atomic_store_explicit(&channel->state, (uint8_t)state, memory_order_release);
}

/* Returns false if the channel is held already. */
static inline bool channel_try_hold(struct channel *channel)
{
    if (channel_state(channel) == CHANNEL_HELD)
        return false;
    channel_hold(channel);
    return true;
}

void channel_release(struct channel *channel);

/* Starts the records of the slot's newest thread. Leaves the channel held. */
void channel_open(struct channel *channel, struct slot *slot, enum channel_kind kind);

/* What the inlined paths take for the capacity. It is negative while they are barred. */
static inline int64_t channel_fast_bytes(const struct channel *channel)
{
    return atomic_load_explicit(&channel->fast_room, memory_order_relaxed);
}

/* For any thread. The holder's channel_allow_fast() does not undo it. */
static inline void channel_bar_fast(struct channel *channel, bool is_barred)
{
    atomic_store(&channel->fast_bar, is_barred ? -1 : 0);
}

static inline void channel_allow_fast(struct channel *channel, bool is_allowed)
{
    atomic_store_explicit(&channel->fast_bytes, is_allowed ? channel->capacity_bytes : 0,
                          memory_order_relaxed);
}

/* The rest is for the holder. */

/* Gives the events that follow this context. See lib/core/contexts.h. */
void channel_change_context(struct channel *channel, uint64_t context);

/* Likewise for their owner. A switch does not change the name, so give "" to the event channel. */
void channel_change_owner(struct channel *channel, uint64_t owner, const char *name);

/* Writes the thread's identity again, with its newest name. */
void channel_introduce(struct channel *channel);

/* Says that the rest of the block, which must have room, is another thread's. */
void channel_write_identity(struct channel *channel, const struct thread_identity *identity);

/* Moves the block to the ring and starts the next, which resets the clock and the previous stack.
 */
void channel_flush(struct channel *channel);

/* Takes over from a holder that was cut off at any instruction. What it had not committed is lost.
 */
void channel_recover(struct channel *channel);

static inline uint8_t *channel_end(const struct channel *channel)
{
    return block_data(channel->block) + fill_bytes(channel->fill);
}

static inline bool channel_has_room(const struct channel *channel, size_t size_bytes)
{
    return fill_bytes(channel->fill) + size_bytes <= channel->capacity_bytes;
}

/* What is sure to fit a fresh block of either channel. */
enum {
    CHANNEL_SMALL_RECORD_BYTES = 1024
};

/* Returns where to write a record of up to CHANNEL_SMALL_RECORD_BYTES. */
static inline uint8_t *channel_reserve(struct channel *channel, size_t max_bytes)
{
    if (!channel_has_room(channel, max_bytes))
        channel_flush(channel);
    return channel_end(channel);
}

/* Publishes what was written at channel_end(). `events` is 1 if it was an event, else 0. */
static inline void channel_commit(struct channel *channel, size_t size_bytes, uint64_t events)
{
    channel->fill += size_bytes + events * FILL_ONE_EVENT;
    /* Pairs with a reader's acquire of the fill. */
    atomic_store_explicit(&channel->block->fill, channel->fill, memory_order_release);
}

/* Gives the record that runs from channel_end() to `end` its head, and commits it. */
static inline void channel_commit_record(struct channel *channel, enum record_kind kind,
                                         uint8_t *end, uint64_t events)
{
    uint8_t *record = channel_end(channel);
    channel_commit(channel, (size_t)(encode_head(record, kind, end) - record), events);
}

/* Writes an event that does not fit the block, which channel_flush() has just started. The record
 * is parts[1] onwards; parts[0] is for this function's use. Returns false if it is too large. */
bool channel_write_large(struct channel *channel, struct iovec *parts, size_t part_count);

/* Writes an event that was encoded elsewhere. If it does not fit, as channel_write_large(). */
bool channel_write_copy(struct channel *channel, void *record, size_t size_bytes);

/* Encodes a stack field against the channel's previous one, which it replaces. Frames are outermost
 * first. Takes at most 2 * UINT_MAX_BYTES + count * FRAME_MAX_BYTES. */
uint8_t *channel_encode_stack(struct channel *channel, uint8_t *at, const frame_t *frames,
                              size_t count, enum stack_end end);
