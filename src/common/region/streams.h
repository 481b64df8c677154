/* Puts copies of blocks in order, stream by stream: drops what was delivered before, joins pieces,
 * and counts the events that never arrived. */
#pragma once

#include "common/region/consumer.h"

struct block_copy {
    enum channel_kind channel;
    uint32_t slot_index;
    uint32_t piece_offset;
    uint32_t data_bytes; /* in this copy */
    uint64_t fill;
    uint64_t number;
    uint64_t events_before;
    uint64_t events_before_owner;
    uint64_t base_ticks;
    uint8_t data[EVENT_BLOCK_BYTES - sizeof(struct block_header)];
};

struct streams {
    enum follow_mode mode;
    struct buffer states; /* struct stream, by slot and channel */
    uint64_t lost_events;
    uint64_t overwritten_events;
    uint64_t history_ticks[CHANNEL_COUNT]; /* no overwritten event is later than this */
};

/* Whether something that comes before this copy in its stream has not been seen. */
bool streams_would_skip(struct streams *streams, const struct block_copy *copy);

/* Appends the block to `section` as a struct stored_block, if it is whole and has anything new. */
void streams_deliver(struct streams *streams, const struct block_copy *copy,
                     struct buffer *section);

/* Counts what is missing before a block of which only the channel, the slot and the times and
 * counts before it are known. */
void streams_reach(struct streams *streams, const struct block_copy *copy);

void streams_free(struct streams *streams);
