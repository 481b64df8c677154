#include "format/wait_survey.h"

#include "format/chunk.h"
#include "format/encode.h"
#include "format/entries.h"

static void put_wait(const struct open_wait *wait, struct buffer *section)
{
    /* Pairs with the release that makes the sequence odd. */
    uint64_t sequence = atomic_load_explicit(&wait->sequence, memory_order_acquire);
    if (sequence % 2 == 0)
        return;
    struct wait_place place = wait->place;
    struct open_wait_entry entry = {
        .thread_id = place.thread_id,
        .fiber_id = place.fiber_id,
        .context = place.context,
        .state = place.state,
        .start_ticks = atomic_load_explicit(&wait->start_ticks, memory_order_relaxed),
        .seen_ticks = atomic_load_explicit(&wait->seen_ticks, memory_order_relaxed),
        .call = cursor_make(place.call, strnlen(place.call, sizeof place.call)),
    };
    if (!view_is_unchanged(&wait->sequence, sequence) || place.frame_count > WAIT_MAX_FRAMES)
        return;

    uint8_t stack[2 * UINT_MAX_BYTES + WAIT_MAX_FRAMES * FRAME_MAX_BYTES];
    const uint8_t *end = encode_stack(stack, place.frames, 0, place.frame_count, place.end);
    entry.stack = cursor_make(stack, (size_t)(end - stack));
    open_wait_entry_put(section, &entry);
}

void waits_survey(const struct view *view, struct buffer *chunk)
{
    size_t position = chunk_section_begin(chunk);
    struct slot_walk walk = slot_walk_begin(view);
    for (const struct slot *slot; (slot = slot_walk_next(&walk));)
        put_wait(&slot->wait, chunk);
    chunk_section_end(chunk, position, SECTION_OPEN_WAITS);
}
