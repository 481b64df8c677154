/* Copies blocks out of a region's rings and slots, by the protocol of common/format/block.h. */
#pragma once

#include "common/format/buffer.h"
#include "common/region/view.h"

/* Decides which of the events that were overwritten unread count as loss. The others are history
 * that ended. */
enum follow_mode {
    FOLLOW_FROM_START, /* all of them */
    FOLLOW_FROM_NOW,   /* those that follow a block that it has read */
    FOLLOW_ONCE,       /* none */
};

struct streams {
    enum follow_mode mode;
    struct buffer states; /* struct stream, by slot and channel */
    uint64_t lost_events;
    uint64_t overwritten_events;
    uint64_t history_ticks[CHANNEL_COUNT]; /* no overwritten event is later than this */
};

void streams_free(struct streams *streams);

/* How far a stream has been delivered. Its index is its slot's * CHANNEL_COUNT + its channel. */
struct stream_position {
    uint64_t number;          /* of the latest block delivered */
    uint32_t delivered_bytes; /* of that block */
    uint64_t events;          /* delivered or counted as missed */
};

/* False if no stream from this index on has begun. */
bool streams_tell(const struct streams *streams, size_t index, struct stream_position *position);

/* False if memory ran out. */
bool streams_seek(struct streams *streams, size_t index, const struct stream_position *position);

/* A ticket is a position in the ring that a writer has claimed. More than this are unfinished at
 * once only if as many threads are stopped in mid-copy. The oldest is then given up, and its events
 * count as missed. */
enum {
    DRAIN_MAX_UNFINISHED = 256
};

struct ring_position {
    uint64_t next_ticket;
    size_t unfinished_count;
    uint64_t unfinished[DRAIN_MAX_UNFINISHED]; /* claimed but not whole when passed; ascending */
};

struct drain {
    const struct region_view *view;
    struct streams *streams;
    struct ring_position positions[CHANNEL_COUNT];

    /* Blocks are appended to `section`, and `delivered` is called after each. */
    struct buffer *section;
    void (*delivered)(void *state);
    void *state;
};

/* Delivers the blocks that are in the rings now. Returns their size. */
size_t drain_rings(struct drain *drain);

/* Delivers every record that was committed before the call, from the rings and the slots. */
void drain_all(struct drain *drain);
