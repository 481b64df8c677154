#include "recorder/lane.h"

#include "recorder/recorder.h"
#include "recorder/ring.h"
#include "recorder/slot.h"

#include <sys/param.h>

enum {
    CONTEXT_RECORD_MAX_BYTES = RECORD_HEAD_BYTES + UINT_MAX_BYTES,
    OWNER_RECORD_MAX_BYTES = RECORD_HEAD_BYTES + 2 * UINT_MAX_BYTES + THREAD_NAME_BYTES,
    THREAD_RECORD_MAX_BYTES = RECORD_HEAD_BYTES + 4 * UINT_MAX_BYTES + THREAD_NAME_BYTES
};

void lane_release(struct lane *lane)
{
    lane_release_as(lane, recorder.clock == CLOCK_KIND_COUNTER ? LANE_FAST : LANE_FREE);
}

static void lane_write_context(struct lane *lane)
{
    uint8_t *end = encode_uint(lane_end(lane) + RECORD_HEAD_BYTES, lane->context);
    lane_commit_record(lane, RECORD_CONTEXT, end, 0);
}

static void lane_write_owner(struct lane *lane)
{
    uint8_t *at = encode_uint(lane_end(lane) + RECORD_HEAD_BYTES, lane->owner);
    at = encode_text(at, lane->owner_name, strlen(lane->owner_name));
    lane_commit_record(lane, RECORD_OWNER, at, 0);
}

void lane_write_identity(struct lane *lane, const struct thread_identity *identity)
{
    uint8_t *at = lane_end(lane) + RECORD_HEAD_BYTES;
    at = encode_uint(at, identity->id);
    at = encode_uint(at, identity->tid);
    at = encode_uint(at, identity->name_version);
    at = encode_text(at, identity->name, strnlen(identity->name, sizeof identity->name));
    lane_commit_record(lane, RECORD_THREAD, at, 0);
}

static void lane_write_thread(struct lane *lane)
{
    struct thread_identity identity;
    slot_read_identity(lane->slot, &identity);
    lane_write_identity(lane, &identity);
    if (lane->owner != 0)
        lane_write_owner(lane);
    if (lane->context != 0)
        lane_write_context(lane);
}

static void lane_start_block(struct lane *lane, uint64_t number, uint64_t events_before)
{
    struct block_header *block = lane->block;
    /* Whoever sees this also sees the earlier blocks in the ring; pairs with block_sequence(). */
    atomic_store_explicit(&block->sequence, 2 * events_before + 1, memory_order_release);
    /* Pairs with the fence before a reader's second look at the sequence. */
    atomic_thread_fence(memory_order_release);

    lane->fill = 0;
    lane->clock_ticks = recorder_now();
    lane->remembered_count = 0;
    block->number = number;
    block->events_before = events_before;
    block->events_before_owner = lane->events_before_owner;
    block->base_ticks = lane->clock_ticks;
    block->slot_index = lane->slot->index;
    lane_write_thread(lane);

    /* Pairs with a reader's first look at the sequence. */
    atomic_store_explicit(&block->sequence, 2 * number + 2, memory_order_release);
}

static void lane_publish(struct lane *lane, uint64_t fill, const struct iovec *parts)
{
    struct block_header *block = lane->block;
    /* With totals alone, the starts and ends of threads are not worth a ring. */
    if (fill_events(fill) > 0 ||
        !atomic_load_explicit(&recorder.is_totals_only, memory_order_relaxed))
        ring_publish(&recorder.region->rings[lane->kind], block, fill, parts);
    lane_start_block(lane, block->number + 1, block->events_before + fill_events(fill));
}

static struct iovec lane_content(const struct lane *lane)
{
    return (struct iovec){block_data(lane->block), fill_bytes(lane->fill)};
}

void lane_flush(struct lane *lane)
{
    struct iovec content = lane_content(lane);
    lane_publish(lane, lane->fill, &content);
}

bool lane_write_large(struct lane *lane, struct iovec *parts, size_t part_count)
{
    parts[0] = lane_content(lane);
    size_t size_bytes = 0;
    for (size_t i = 0; i < part_count; i++)
        size_bytes += parts[i].iov_len;

    if (!ring_can_hold(&recorder.region->rings[lane->kind], size_bytes)) {
        /* Encoding the record has moved the clock and the previous stack. */
        lane_flush(lane);
        return false;
    }
    lane_publish(lane, FILL_ONE_EVENT + size_bytes, parts);
    return true;
}

bool lane_write_copy(struct lane *lane, void *record, size_t size_bytes)
{
    if (!lane_has_room(lane, size_bytes))
        return lane_write_large(lane, (struct iovec[]){{0}, {record, size_bytes}}, 2);
    memcpy(lane_end(lane), record, size_bytes);
    lane_commit(lane, size_bytes, 1);
    return true;
}

void lane_change_context(struct lane *lane, uint64_t context)
{
    lane->context = context;
    if (lane_has_room(lane, CONTEXT_RECORD_MAX_BYTES))
        lane_write_context(lane);
    else
        lane_flush(lane);
}

void lane_change_owner(struct lane *lane, uint64_t owner, const char *name)
{
    lane->owner = owner;
    *(char *)mempcpy(lane->owner_name, name, strnlen(name, sizeof lane->owner_name - 1)) = '\0';
    if (lane_has_room(lane, OWNER_RECORD_MAX_BYTES))
        lane_write_owner(lane);
    else
        lane_flush(lane);
}

void lane_introduce(struct lane *lane)
{
    if (lane_has_room(lane,
                      THREAD_RECORD_MAX_BYTES + OWNER_RECORD_MAX_BYTES + CONTEXT_RECORD_MAX_BYTES))
        lane_write_thread(lane);
    else
        lane_flush(lane);
}

void lane_open(struct lane *lane, struct slot *slot, enum lane_kind kind)
{
    /* Pairs with the release in lane_release_as(). */
    bool was_used = atomic_exchange_explicit(&lane->state, LANE_HELD, memory_order_acquire);
    lane->context = 0;
    lane->owner = 0;
    if (was_used) {
        lane->events_before_owner = lane->block->events_before + fill_events(lane->fill);
        lane_introduce(lane);
        return;
    }
    lane->kind = (uint8_t)kind;
    lane->capacity_bytes = (uint16_t)(lane_block_bytes(kind) - sizeof(struct block_header));
    lane_allow_fast(lane, true);
    lane->slot = slot;
    lane->block = region_at(recorder.region, slot->blocks[kind]);
    lane_start_block(lane, 0, 0);
}

uint8_t *lane_encode_stack(struct lane *lane, uint8_t *at, const frame_t *frames, size_t count,
                           enum stack_end end)
{
    frame_t *remembered = lane->slot->remembered[lane->kind];
    size_t kept = 0;
    while (kept < MIN(count, lane->remembered_count) && remembered[kept] == frames[kept])
        kept++;

    at = encode_stack(at, frames, kept, count, end);
    lane->remembered_count = (uint16_t)MIN(count, REMEMBERED_FRAMES);
    memcpy(remembered + kept, frames + kept, (lane->remembered_count - kept) * sizeof *frames);
    return at;
}
