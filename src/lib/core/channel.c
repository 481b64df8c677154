#include "lib/core/channel.h"

#include "lib/core/recorder.h"
#include "lib/core/ring.h"
#include "lib/core/slot.h"

#include <sys/param.h>

enum {
    OWNER_RECORD_MAX_BYTES = RECORD_HEAD_BYTES + 2 * UINT_MAX_BYTES + THREAD_NAME_BYTES,
    THREAD_RECORD_MAX_BYTES = RECORD_HEAD_BYTES + 4 * UINT_MAX_BYTES + THREAD_NAME_BYTES
};

void channel_release(struct channel *channel)
{
    channel_release_as(channel, recorder.clock == CLOCK_KIND_COUNTER ? CHANNEL_FAST : CHANNEL_FREE);
}

static void channel_write_context(struct channel *channel)
{
    uint8_t *record = channel_end(channel);
    channel_commit(channel, (size_t)(encode_context(record, channel->context) - record), 0);
}

static void channel_write_owner(struct channel *channel)
{
    uint8_t *at = encode_uint(channel_end(channel) + RECORD_HEAD_BYTES, channel->owner);
    at = encode_text(at, channel->owner_name, strlen(channel->owner_name));
    channel_commit_record(channel, RECORD_OWNER, at, 0);
}

void channel_write_identity(struct channel *channel, const struct thread_identity *identity)
{
    uint8_t *at = channel_end(channel) + RECORD_HEAD_BYTES;
    at = encode_uint(at, identity->id);
    at = encode_uint(at, identity->tid);
    at = encode_uint(at, identity->name_version);
    at = encode_text(at, identity->name, strnlen(identity->name, sizeof identity->name));
    channel_commit_record(channel, RECORD_THREAD, at, 0);
}

static void channel_write_thread(struct channel *channel)
{
    struct thread_identity identity;
    slot_read_identity(channel->slot, &identity);
    channel_write_identity(channel, &identity);
    if (channel->owner != 0)
        channel_write_owner(channel);
    if (channel->context != 0)
        channel_write_context(channel);
}

static void channel_start_block(struct channel *channel, uint64_t number, uint64_t events_before)
{
    struct block_header *block = channel->block;
    /* Whoever sees this also sees the earlier blocks in the ring; pairs with block_sequence(). */
    atomic_store_explicit(&block->sequence, 2 * events_before + 1, memory_order_release);
    /* Pairs with the fence before a reader's seqlock re-read of the sequence. */
    atomic_thread_fence(memory_order_release);

    channel->fill = 0;
    channel->clock_ticks = recorder_now();
    channel->remembered_count = 0;
    block->number = number;
    block->events_before = events_before;
    block->events_before_owner = channel->events_before_owner;
    block->base_ticks = channel->clock_ticks;
    block->slot_index = channel->slot->index;
    channel_write_thread(channel);

    /* Pairs with a reader's first load of the sequence. */
    atomic_store_explicit(&block->sequence, 2 * number + 2, memory_order_release);
}

static void channel_publish(struct channel *channel, uint64_t fill, const struct iovec *parts)
{
    struct block_header *block = channel->block;
    /* In totals-only mode, do not allocate a ring just for thread starts and ends. */
    if (fill_events(fill) > 0 ||
        !atomic_load_explicit(&recorder.is_totals_only, memory_order_relaxed))
        ring_publish(&recorder.region->rings[channel->kind], block, fill, parts);
    channel_start_block(channel, block->number + 1, block->events_before + fill_events(fill));
}

static struct iovec channel_content(const struct channel *channel)
{
    return (struct iovec){block_data(channel->block), fill_bytes(channel->fill)};
}

void channel_flush(struct channel *channel)
{
    struct iovec content = channel_content(channel);
    channel_publish(channel, channel->fill, &content);
}

void channel_recover(struct channel *channel)
{
    struct block_header *block = channel->block;
    uint64_t sequence = atomic_load_explicit(&block->sequence, memory_order_relaxed);
    ring_abandon_claim(&recorder.region->rings[channel->kind]);
    if (sequence % 2 == 1) {
        channel_start_block(channel, block->number + 1, sequence / 2);
        return;
    }
    /* The clock and the previous stack may be ahead of what was committed. If the block is in the
     * ring already, a reader drops the second copy. */
    channel->fill = atomic_load_explicit(&block->fill, memory_order_relaxed);
    channel_flush(channel);
}

bool channel_write_large(struct channel *channel, struct iovec *parts, size_t part_count)
{
    parts[0] = channel_content(channel);
    size_t size_bytes = 0;
    for (size_t i = 0; i < part_count; i++)
        size_bytes += parts[i].iov_len;

    if (!ring_can_hold(&recorder.region->rings[channel->kind], size_bytes)) {
        /* Encoding the record has moved the clock and the previous stack. */
        channel_flush(channel);
        return false;
    }
    channel_publish(channel, FILL_ONE_EVENT + size_bytes, parts);
    return true;
}

bool channel_write_copy(struct channel *channel, void *record, size_t size_bytes)
{
    if (!channel_has_room(channel, size_bytes))
        return channel_write_large(channel, (struct iovec[]){{0}, {record, size_bytes}}, 2);
    memcpy(channel_end(channel), record, size_bytes);
    channel_commit(channel, size_bytes, 1);
    return true;
}

void channel_change_context(struct channel *channel, uint64_t context)
{
    channel->context = context;
    if (channel_has_room(channel, CONTEXT_RECORD_MAX_BYTES))
        channel_write_context(channel);
    else
        channel_flush(channel);
}

void channel_change_owner(struct channel *channel, uint64_t owner, const char *name)
{
    channel->owner = owner;
    *(char *)mempcpy(channel->owner_name, name, strnlen(name, sizeof channel->owner_name - 1)) =
        '\0';
    if (channel_has_room(channel, OWNER_RECORD_MAX_BYTES))
        channel_write_owner(channel);
    else
        channel_flush(channel);
}

void channel_introduce(struct channel *channel)
{
    if (channel_has_room(channel, THREAD_RECORD_MAX_BYTES + OWNER_RECORD_MAX_BYTES +
                                      CONTEXT_RECORD_MAX_BYTES))
        channel_write_thread(channel);
    else
        channel_flush(channel);
}

void channel_open(struct channel *channel, struct slot *slot, enum channel_kind kind)
{
    /* Pairs with the release in channel_release_as(). */
    bool was_used = atomic_exchange_explicit(&channel->state, CHANNEL_HELD, memory_order_acquire);
    channel->context = 0;
    channel->owner = 0;
    if (was_used) {
        channel->events_before_owner = channel->block->events_before + fill_events(channel->fill);
        channel_introduce(channel);
        return;
    }
    channel->kind = (uint8_t)kind;
    channel->capacity_bytes = (uint16_t)(channel_block_bytes(kind) - sizeof(struct block_header));
    channel_allow_fast(channel, true);
    channel->slot = slot;
    channel->block = region_at(recorder.region, slot->blocks[kind]);
    channel_start_block(channel, 0, 0);
}

uint8_t *channel_encode_stack(struct channel *channel, uint8_t *at, const frame_t *frames,
                              size_t count, enum stack_end end)
{
    frame_t *remembered = channel->slot->remembered[channel->kind];
    size_t kept = 0;
    while (kept < MIN(count, channel->remembered_count) && remembered[kept] == frames[kept])
        kept++;

    at = encode_stack(at, frames, kept, count, end);
    channel->remembered_count = (uint16_t)MIN(count, REMEMBERED_FRAMES);
    memcpy(remembered + kept, frames + kept, (channel->remembered_count - kept) * sizeof *frames);
    return at;
}
