/* Appends records to one of a slot's open blocks.
 *
 * A lane has one writer at a time: whoever holds it. Only the slot's thread and its signal handlers
 * compete for it, and those nest, so holding needs no atomic exchange. A handler that finds the
 * event lane held takes the sample lane. Another thread writes to a lane only before the slot's
 * thread can, or after it is gone.
 */
#pragma once

#include "format/encode.h"
#include "format/slot.h"

#include <sys/uio.h>

enum lane_state {
    LANE_CLOSED = 0, /* no slot, or memory that a fork has wiped */
    LANE_FAST,       /* free, and the inlined paths apply: the clock is the processor's counter */
    LANE_FREE,
    LANE_HELD,
};

struct lane {
    _Atomic uint8_t state;
    uint8_t kind;
    uint16_t remembered_count;
    uint16_t capacity_bytes;
    /* What the inlined paths take for the capacity: 0 while the context or owner is out of date. */
    _Atomic uint16_t fast_bytes;
    uint64_t fill; /* as in the block, which readers share */
    uint64_t clock_ticks;
    struct block_header *block;
    struct slot *slot;
    uint64_t events_before_owner;
    uint64_t context; /* as the block last said */
    uint64_t owner;   /* likewise */
    char owner_name[THREAD_NAME_BYTES];
};

static inline enum lane_state lane_state(const struct lane *lane)
{
    return atomic_load_explicit(&lane->state, memory_order_relaxed);
}

static inline void lane_hold(struct lane *lane)
{
    atomic_store_explicit(&lane->state, LANE_HELD, memory_order_relaxed);
    atomic_signal_fence(memory_order_seq_cst);
}

static inline void lane_release_as(struct lane *lane, enum lane_state state)
{
    /* Pairs with the acquire in lane_open(), when the slot passes to another thread. */
    atomic_store_explicit(&lane->state, (uint8_t)state, memory_order_release);
}

/* Returns false if the lane is held already. */
static inline bool lane_try_hold(struct lane *lane)
{
    if (lane_state(lane) == LANE_HELD)
        return false;
    lane_hold(lane);
    return true;
}

void lane_release(struct lane *lane);

/* Starts the records of the slot's newest thread. Leaves the lane held. */
void lane_open(struct lane *lane, struct slot *slot, enum lane_kind kind);

static inline size_t lane_fast_bytes(const struct lane *lane)
{
    return atomic_load_explicit(&lane->fast_bytes, memory_order_relaxed);
}

static inline void lane_allow_fast(struct lane *lane, bool is_allowed)
{
    atomic_store_explicit(&lane->fast_bytes, is_allowed ? lane->capacity_bytes : 0,
                          memory_order_relaxed);
}

/* The rest is for the holder. */

/* Gives the events that follow this context. See recorder/contexts.h. */
void lane_change_context(struct lane *lane, uint64_t context);

/* Likewise for their owner. A switch does not change the name, so give "" to the event lane. */
void lane_change_owner(struct lane *lane, uint64_t owner, const char *name);

/* Repeats whose records these are, with the thread's newest name. */
void lane_introduce(struct lane *lane);

/* Says that the rest of the block, which must have room, is another thread's. */
void lane_write_identity(struct lane *lane, const struct thread_identity *identity);

/* Moves the block to the ring and starts the next, which resets the clock and the previous stack.
 */
void lane_flush(struct lane *lane);

static inline uint8_t *lane_end(const struct lane *lane)
{
    return block_data(lane->block) + fill_bytes(lane->fill);
}

static inline bool lane_has_room(const struct lane *lane, size_t size_bytes)
{
    return fill_bytes(lane->fill) + size_bytes <= lane->capacity_bytes;
}

/* What is sure to fit a fresh block of either lane. */
enum {
    LANE_SMALL_RECORD_BYTES = 1024
};

/* Returns where to write a record of up to LANE_SMALL_RECORD_BYTES. */
static inline uint8_t *lane_reserve(struct lane *lane, size_t max_bytes)
{
    if (!lane_has_room(lane, max_bytes))
        lane_flush(lane);
    return lane_end(lane);
}

/* Publishes what was written at lane_end(). `events` is 1 if it was an event, else 0. */
static inline void lane_commit(struct lane *lane, size_t size_bytes, uint64_t events)
{
    lane->fill += size_bytes + events * FILL_ONE_EVENT;
    /* Pairs with a reader's acquire of the fill. */
    atomic_store_explicit(&lane->block->fill, lane->fill, memory_order_release);
}

/* Gives the record that runs from lane_end() to `end` its head, and commits it. */
static inline void lane_commit_record(struct lane *lane, enum record_kind kind, uint8_t *end,
                                      uint64_t events)
{
    uint8_t *record = lane_end(lane);
    lane_commit(lane, (size_t)(encode_head(record, kind, end) - record), events);
}

/* Writes an event that does not fit the block, which lane_flush() has just started. The record is
 * parts[1] onwards; parts[0] is for this function's use. Returns false if it is too large. */
bool lane_write_large(struct lane *lane, struct iovec *parts, size_t part_count);

/* Writes an event that was encoded elsewhere. If it does not fit, as lane_write_large(). */
bool lane_write_copy(struct lane *lane, void *record, size_t size_bytes);

/* Encodes a stack field against the lane's previous one, which it replaces. Frames are outermost
 * first. Takes at most 2 * UINT_MAX_BYTES + count * FRAME_MAX_BYTES. */
uint8_t *lane_encode_stack(struct lane *lane, uint8_t *at, const frame_t *frames, size_t count,
                           enum stack_end end);
