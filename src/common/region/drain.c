/* First puts copies of blocks in order, stream by stream: drops what was delivered before, joins
 * pieces, and counts the events that never arrived. Then the ring and slot readers that make the
 * copies.
 */
#include "common/region/drain.h"

#include "common/format/decode.h"

#include <string.h>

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

struct stream {
    bool has_begun;
    uint64_t number;          /* of the latest block delivered */
    uint32_t delivered_bytes; /* of that block */
    uint64_t events;          /* delivered or counted as missed */
    uint64_t pieces_number;
    struct buffer pieces; /* the start of block `pieces_number` */
};

static struct stream *stream_at(struct streams *streams, size_t index)
{
    if (!buffer_pad_to(&streams->states, (index + 1) * sizeof(struct stream)))
        return NULL;
    return (struct stream *)streams->states.data + index;
}

static struct stream *stream_of(struct streams *streams, const struct block_copy *copy)
{
    return stream_at(streams, (size_t)copy->slot_index * CHANNEL_COUNT + copy->channel);
}

bool streams_tell(const struct streams *streams, size_t index, struct stream_position *position)
{
    if (index >= streams->states.size / sizeof(struct stream))
        return false;
    const struct stream *stream = (const struct stream *)streams->states.data + index;
    *position = (struct stream_position){stream->number, stream->delivered_bytes, stream->events};
    return true;
}

bool streams_seek(struct streams *streams, size_t index, const struct stream_position *position)
{
    struct stream *stream = stream_at(streams, index);
    if (!stream)
        return false;
    stream->has_begun = position->events > 0;
    stream->number = position->number;
    stream->delivered_bytes = position->delivered_bytes;
    stream->events = position->events;
    return true;
}

static bool continues_pieces(const struct stream *stream, const struct block_copy *copy)
{
    return copy->number == stream->pieces_number && copy->piece_offset == stream->pieces.size;
}

/* Whether delivering this copy now would skip earlier records of its stream. */
static bool streams_would_skip(struct streams *streams, const struct block_copy *copy)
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

/* Appends the block to `section` as a struct stored_block, if it is whole and has anything new. */
static void streams_deliver(struct streams *streams, const struct block_copy *copy,
                            struct buffer *section)
{
    struct stream *stream = stream_of(streams, copy);
    if (!stream)
        section->failed = true;
    else if (copy->data_bytes == fill_bytes(copy->fill))
        deliver_whole(streams, stream, copy, copy->data, section);
    else
        deliver_piece(streams, stream, copy, section);
}

/* Counts the events missing before a block whose data could not be copied. Only the copy's channel,
 * slot, and preceding times and counts need be set. */
static void streams_reach(struct streams *streams, const struct block_copy *copy)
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

static uint64_t block_sequence(const struct block_header *block)
{
    /* Pairs with the release that makes the sequence even. */
    return atomic_load_explicit(&block->sequence, memory_order_acquire);
}

/* The read side of the seqlock. Returns false if the block is corrupt, or was rewritten during the
 * copy. */
static bool copy_block(const struct region_view *view, const struct block_header *block,
                       enum channel_kind channel, uint64_t sequence, struct block_copy *copy)
{
    copy->channel = channel;
    /* Pairs with the release that commits a record. */
    copy->fill = atomic_load_explicit(&block->fill, memory_order_acquire);
    copy->slot_index = view_read_once(&block->slot_index);
    copy->piece_offset = view_read_once(&block->piece_offset);
    copy->number = block->number;
    copy->events_before = block->events_before;
    copy->events_before_owner = block->events_before_owner;
    copy->base_ticks = block->base_ticks;

    uint32_t whole_bytes = fill_bytes(copy->fill);
    if (whole_bytes > BLOCK_MAX_DATA_BYTES || copy->piece_offset > whole_bytes ||
        copy->slot_index >= view_slot_limit(view))
        return false;
    uint32_t capacity = channel_block_bytes(channel) - (uint32_t)sizeof *block;
    uint32_t left_bytes = whole_bytes - copy->piece_offset;
    copy->data_bytes = left_bytes < capacity ? left_bytes : capacity;
    memcpy(copy->data, block_data(block), copy->data_bytes);
    return view_is_unchanged(&block->sequence, sequence);
}

static void deliver(struct drain *drain, const struct block_copy *copy)
{
    streams_deliver(drain->streams, copy, drain->section);
    drain->delivered(drain->state);
}

/* A snapshot of a ring's write position: the tickets below `end_ticket` have blocks. */
struct lap {
    enum channel_kind channel;
    const uint8_t *blocks;
    uint32_t block_count;
    uint64_t end_ticket;
};

static struct lap lap_begin(const struct region_view *view, enum channel_kind channel)
{
    const struct view_ring *ring = &view->rings[channel];
    struct lap lap = {.channel = channel, .blocks = ring->blocks};
    lap.end_ticket = atomic_load_explicit(&ring->shared->next_ticket, memory_order_acquire);
    /* Pairs with the release that raises the extent once its pages exist. */
    uint32_t extent = atomic_load_explicit(&ring->shared->extent, memory_order_acquire);
    lap.block_count = ring_block_count(extent) <= ring->max_blocks ? ring_block_count(extent) : 0;
    if (!ring_is_final(extent) && lap.end_ticket > lap.block_count)
        lap.end_ticket = lap.block_count;
    return lap;
}

static const struct block_header *lap_block(const struct lap *lap, uint64_t ticket)
{
    size_t offset = ticket % lap->block_count * channel_block_bytes(lap->channel);
    return (const struct block_header *)(lap->blocks + offset);
}

static bool ticket_is_unfinished(const struct lap *lap, uint64_t ticket)
{
    return block_sequence(lap_block(lap, ticket)) < 2 * ticket + 2;
}

static bool copy_ticket(const struct drain *drain, const struct lap *lap, uint64_t ticket,
                        struct block_copy *copy)
{
    return copy_block(drain->view, lap_block(lap, ticket), lap->channel, 2 * ticket + 2, copy);
}

static void retry_unfinished(struct drain *drain, const struct lap *lap)
{
    /* A stream finishes its blocks in order. So when scanning from newest to oldest, finding a
     * finished block means that all earlier blocks of its stream are finished too. */
    struct ring_position *position = &drain->positions[lap->channel];
    size_t count = position->unfinished_count;
    bool is_unfinished[DRAIN_MAX_UNFINISHED];
    for (size_t i = count; i-- > 0;)
        is_unfinished[i] = ticket_is_unfinished(lap, position->unfinished[i]);

    position->unfinished_count = 0;
    for (size_t i = 0; i < count; i++) {
        struct block_copy copy;
        if (is_unfinished[i])
            position->unfinished[position->unfinished_count++] = position->unfinished[i];
        else if (copy_ticket(drain, lap, position->unfinished[i], &copy))
            deliver(drain, &copy);
    }
}

static void remember_unfinished(struct ring_position *position, uint64_t ticket)
{
    if (position->unfinished_count == DRAIN_MAX_UNFINISHED)
        memmove(position->unfinished, position->unfinished + 1,
                --position->unfinished_count * sizeof ticket);
    position->unfinished[position->unfinished_count++] = ticket;
}

static size_t drain_ring(struct drain *drain, enum channel_kind channel)
{
    struct lap lap = lap_begin(drain->view, channel);
    if (lap.block_count == 0)
        return 0;
    retry_unfinished(drain, &lap);

    struct ring_position *position = &drain->positions[channel];
    if (lap.end_ticket > lap.block_count &&
        position->next_ticket < lap.end_ticket - lap.block_count)
        position->next_ticket = lap.end_ticket - lap.block_count;

    size_t bytes = 0;
    for (; position->next_ticket < lap.end_ticket; position->next_ticket++) {
        struct block_copy copy;
        if (ticket_is_unfinished(&lap, position->next_ticket)) {
            remember_unfinished(position, position->next_ticket);
        } else if (copy_ticket(drain, &lap, position->next_ticket, &copy)) {
            if (streams_would_skip(drain->streams, &copy))
                retry_unfinished(drain, &lap);
            deliver(drain, &copy);
            bytes += copy.data_bytes;
        }
    }
    return bytes;
}

size_t drain_rings(struct drain *drain)
{
    return drain_ring(drain, CHANNEL_EVENTS) + drain_ring(drain, CHANNEL_SAMPLES);
}

/* The writer is starting the block anew, and may have been stopped or killed there. */
static void reach_open_block(struct drain *drain, const struct slot *slot,
                             enum channel_kind channel, const struct block_header *block,
                             uint64_t sequence)
{
    struct block_copy copy = {.channel = channel,
                              .slot_index = view_read_once(&slot->index),
                              .events_before = sequence / 2,
                              .base_ticks = block->base_ticks};
    drain_ring(drain, channel);
    if (copy.slot_index < view_slot_limit(drain->view))
        streams_reach(drain->streams, &copy);
}

/* The open block is copied before the ring is drained and delivered after. Whatever came before it
 * in its stream has then been seen, and if it filled up meanwhile the copy is dropped as old. One
 * that cannot be copied is being reused, so its records are in the ring by now. */
static void drain_open_block(struct drain *drain, const struct slot *slot,
                             enum channel_kind channel)
{
    const struct region_view *view = drain->view;
    const struct block_header *block = view_at(
        view, &view->pool, view_read_once(&slot->blocks[channel]), channel_block_bytes(channel));
    uint64_t sequence = 0;
    for (int attempt = 0; block && attempt < VIEW_ATTEMPTS; attempt++) {
        struct block_copy copy;
        sequence = block_sequence(block);
        if (sequence % 2 == 1 || !copy_block(view, block, channel, sequence, &copy))
            continue;
        if (copy.fill != 0 || copy.events_before != 0) {
            drain_ring(drain, channel);
            deliver(drain, &copy);
        }
        return;
    }
    if (sequence % 2 == 1)
        reach_open_block(drain, slot, channel, block, sequence);
}

void drain_all(struct drain *drain)
{
    struct slot_walk walk = slot_walk_begin(drain->view);
    for (const struct slot *slot; (slot = slot_walk_next(&walk));) {
        for (enum channel_kind channel = 0; channel < CHANNEL_COUNT; channel++)
            drain_open_block(drain, slot, channel);
    }
    drain_rings(drain);
}
