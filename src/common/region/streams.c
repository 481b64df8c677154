#include "common/region/streams.h"

#include "common/format/decode.h"

struct stream {
    bool has_begun;
    uint64_t number;          /* of the latest block delivered */
    uint32_t delivered_bytes; /* of that block */
    uint64_t events;          /* delivered or counted as missed */
    uint64_t pieces_number;
    struct buffer pieces; /* the start of block `pieces_number` */
};

static struct stream *stream_of(struct streams *streams, const struct block_copy *copy)
{
    size_t index = (size_t)copy->slot_index * CHANNEL_COUNT + copy->channel;
    if (!buffer_pad_to(&streams->states, (index + 1) * sizeof(struct stream)))
        return NULL;
    return (struct stream *)streams->states.data + index;
}

static bool continues_pieces(const struct stream *stream, const struct block_copy *copy)
{
    return copy->number == stream->pieces_number && copy->piece_offset == stream->pieces.size;
}

bool streams_would_skip(struct streams *streams, const struct block_copy *copy)
{
    const struct stream *stream = stream_of(streams, copy);
    if (!stream)
        return false;
    if (copy->piece_offset > 0)
        return !continues_pieces(stream, copy);
    /* Even the next number can skip something: the rest of a block that was delivered while open.
     */
    return copy->number > stream->number || copy->events_before > stream->events;
}

/* Counts the gap before a block, and returns how much of it is the loss of its first thread. */
static uint64_t count_gap(struct streams *streams, const struct stream *stream,
                          const struct block_copy *copy)
{
    if (copy->events_before <= stream->events)
        return 0;
    uint64_t gap = copy->events_before - stream->events;
    if (streams->mode == FOLLOW_ONCE || (streams->mode == FOLLOW_FROM_NOW && !stream->has_begun)) {
        streams->overwritten_events += gap;
        if (copy->base_ticks > streams->history_ticks[copy->channel])
            streams->history_ticks[copy->channel] = copy->base_ticks;
        return 0;
    }
    streams->lost_events += gap;
    uint64_t by_owner = copy->events_before - copy->events_before_owner;
    return by_owner < gap ? by_owner : gap;
}

static void deliver_whole(struct streams *streams, struct stream *stream,
                          const struct block_copy *copy, const uint8_t *data,
                          struct buffer *section)
{
    struct stored_block block = {
        .base_ticks = copy->base_ticks,
        .data_bytes = fill_bytes(copy->fill),
        .delivered_bytes = copy->number == stream->number ? stream->delivered_bytes : 0,
        .number = copy->number,
        .events_before = copy->events_before,
        .stream = copy->slot_index * CHANNEL_COUNT + copy->channel,
        .event_count = (uint16_t)fill_events(copy->fill),
    };
    if (copy->number < stream->number || block.data_bytes < block.delivered_bytes)
        return;
    block.missed_events = count_gap(streams, stream, copy);
    stream->has_begun = true;
    stream->number = copy->number;
    stream->delivered_bytes = block.data_bytes;
    stream->events = copy->events_before + fill_events(copy->fill);

    if (block.data_bytes > block.delivered_bytes) {
        buffer_put(section, &block, sizeof block);
        buffer_put(section, data, block.data_bytes);
    }
}

/* A block that lacks a piece is never delivered, so it shows as a gap before the next. */
static void deliver_piece(struct streams *streams, struct stream *stream,
                          const struct block_copy *copy, struct buffer *section)
{
    if (copy->piece_offset == 0) {
        stream->pieces.size = 0;
        stream->pieces_number = copy->number;
    }
    if (!continues_pieces(stream, copy))
        return;
    buffer_put(&stream->pieces, copy->data, copy->data_bytes);
    if (stream->pieces.size == fill_bytes(copy->fill)) {
        deliver_whole(streams, stream, copy, stream->pieces.data, section);
        buffer_free(&stream->pieces);
    }
}

void streams_deliver(struct streams *streams, const struct block_copy *copy, struct buffer *section)
{
    struct stream *stream = stream_of(streams, copy);
    if (!stream)
        section->failed = true;
    else if (copy->data_bytes == fill_bytes(copy->fill))
        deliver_whole(streams, stream, copy, copy->data, section);
    else
        deliver_piece(streams, stream, copy, section);
}

void streams_reach(struct streams *streams, const struct block_copy *copy)
{
    struct stream *stream = stream_of(streams, copy);
    if (!stream || copy->events_before <= stream->events)
        return;
    count_gap(streams, stream, copy);
    stream->has_begun = true;
    stream->events = copy->events_before;
}

void streams_free(struct streams *streams)
{
    struct stream *states = (struct stream *)streams->states.data;
    for (size_t i = 0; i < streams->states.size / sizeof *states; i++)
        buffer_free(&states[i].pieces);
    buffer_free(&streams->states);
}
