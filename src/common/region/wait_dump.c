#include "common/region/wait_dump.h"

#include "common/format/chunk.h"
#include "common/format/encode.h"
#include "common/format/entries.h"

static bool cause_copy(const struct slot *slot, struct wait_cause *cause)
{
    const struct wait_note *note = &slot->note;
    bool has_note = atomic_load_explicit(&slot->has_note, memory_order_relaxed);
    for (int attempt = 0; has_note && attempt < VIEW_ATTEMPTS; attempt++) {
        /* Pairs with the release that makes the version even. */
        uint64_t version = atomic_load_explicit(&note->version, memory_order_acquire);
        *cause = note->cause;
        if (version % 2 == 0 && view_is_unchanged(&note->version, version))
            return true;
    }
    return false;
}

static void add_cause(struct open_wait_entry *entry, const struct wait_cause *cause)
{
    entry->blocked_ticks = cause->blocked_ticks;
    entry->held_from_ticks = cause->held_from_ticks;
    entry->held_to_ticks = cause->held_to_ticks;
    entry->threshold_ticks = cause->threshold_ticks;
    entry->global = cause->global;
    entry->kind = cause->blocker.kind;
    entry->flags = cause->blocker.flags;
    entry->address = cause->blocker.address;
    entry->descriptor = cause->blocker.descriptor < 0 ? 0 : (uint64_t)cause->blocker.descriptor + 1;
    entry->holder = cause->blocker.holder;
    entry->name = cursor_make(cause->name, strnlen(cause->name, sizeof cause->name));
}

static void put_wait(const struct slot *slot, struct buffer *section)
{
    const struct open_wait *wait = &slot->wait;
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
    struct wait_cause cause;
    if (cause_copy(slot, &cause) && cause.wait_sequence == sequence)
        add_cause(&entry, &cause);
    if (!view_is_unchanged(&wait->sequence, sequence) || place.frame_count > WAIT_MAX_FRAMES)
        return;

    uint8_t stack[2 * UINT_MAX_BYTES + WAIT_MAX_FRAMES * FRAME_MAX_BYTES];
    const uint8_t *end = encode_stack(stack, place.frames, 0, place.frame_count, place.end);
    entry.stack = cursor_make(stack, (size_t)(end - stack));
    open_wait_entry_put(section, &entry);
}

void state_dump_waits(const struct region_view *view, struct buffer *chunk)
{
    size_t position = chunk_section_begin(chunk);
    struct slot_walk walk = slot_walk_begin(view);
    for (const struct slot *slot; (slot = slot_walk_next(&walk));)
        put_wait(slot, chunk);
    chunk_section_end(chunk, position, SECTION_OPEN_WAITS);
}
