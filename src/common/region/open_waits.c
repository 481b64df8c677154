#include "common/region/open_waits.h"

#include "common/format/chunk.h"
#include "common/format/clock.h"
#include "common/format/encode.h"
#include "common/format/entries.h"
#include "common/format/wait_calls.h"
#include "common/proc/descriptors.h"

#include <stdio.h>
#include <sys/param.h>

enum {
    LEAST_WAIT_TICKS = 16 /* a wait of no length would not be listed */
};

static bool cause_copy(const struct slot *slot, struct wait_cause *cause)
{
    const struct wait_note *note = &slot->note;
    bool has_note = atomic_load_explicit(&slot->parts, memory_order_relaxed) & SLOT_HAS_NOTE;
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

static void placed_entry_put(struct buffer *section, struct open_wait_entry entry,
                             const struct wait_place *place)
{
    uint8_t stack[2 * UINT_MAX_BYTES + WAIT_MAX_FRAMES * FRAME_MAX_BYTES];
    const uint8_t *end = encode_stack(stack, place->frames, 0, place->frame_count, place->end);
    entry.stack = cursor_make(stack, (size_t)(end - stack));
    open_wait_entry_put(section, &entry);
}

static void put_wait(const struct region_view *view, const struct slot *slot,
                     struct buffer *section)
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
    if (place.state == SAMPLE_WAIT && view->parked_ticks > entry.seen_ticks)
        entry.seen_ticks = view->parked_ticks;
    struct wait_cause cause;
    if (cause_copy(slot, &cause) && cause.wait_sequence == sequence)
        add_cause(&entry, &cause);
    if (!view_is_unchanged(&wait->sequence, sequence) || place.frame_count > WAIT_MAX_FRAMES)
        return;
    placed_entry_put(section, entry, &place);
}

/* Until when the process is known to have been there. */
static uint64_t last_sight_ticks(const struct region_view *view)
{
    if (view->is_present)
        return clock_ticks(view->header->identity.clock_kind);
    struct process_status status;
    view_copy_status(view->header, &status);
    return MAX(status.now.ticks, atomic_load(&view->header->alive_ticks));
}

/* The kernel tells this even to a reader that may not trace the process. */
static void descriptor_describe(uint32_t pid, uint32_t tid, struct wait_cause *cause)
{
    descriptor_link((pid_t)pid, (pid_t)tid, cause->blocker.descriptor, cause->name);
}

/* The fiber and context of a thread that is in a call. Returns false if it is excluded. */
static bool mount_copy(const struct region_view *view, const struct slot *slot,
                       struct open_wait_entry *entry)
{
    uint64_t offset = atomic_load(&slot->sampling.zones_address) - view->header->address;
    const struct zone_stack *zones = view_at(view, &view->pool, offset, sizeof *zones);
    entry->fiber_id = atomic_load(&slot->sampling.fiber_id);
    entry->context = zones != NULL ? atomic_load(&zones->context) : 0;
    return !atomic_load(&slot->sampling.is_filtered) && !(zones && atomic_load(&zones->is_hidden));
}

static void put_call(const struct region_view *view, const struct slot *slot,
                     struct buffer *section)
{
    const struct open_call *open = &slot->call;
    /* Pairs with the release in open_call_begin(). */
    uint64_t start_ticks = atomic_load_explicit(&open->start_ticks, memory_order_acquire);
    uint32_t call = atomic_load(&open->call);
    struct thread_identity identity;
    view_copy_newest(&slot->identity_count, slot->identity, &identity, sizeof identity);
    struct open_wait_entry entry = {.thread_id = identity.id,
                                    .state = SAMPLE_WAIT,
                                    .start_ticks = start_ticks,
                                    .seen_ticks = last_sight_ticks(view)};
    if (start_ticks == 0 || call >= WAIT_CALL_COUNT || atomic_load(&slot->end_ticks) != 0 ||
        !mount_copy(view, slot, &entry))
        return;
    entry.seen_ticks = MAX(entry.seen_ticks, start_ticks + LEAST_WAIT_TICKS);
    const char *name = wait_call_system_call(call);
    entry.call = cursor_make(name, strlen(name));

    struct wait_place place = {0};
    if (atomic_load(&open->kept_place) == atomic_load(&open->place))
        place = slot->wait.place;
    struct wait_cause cause = {.blocker = wait_call_blocker(call, atomic_load(&open->object))};
    uint64_t threshold_ticks = atomic_load(&open->threshold_ticks);
    if (atomic_load(&open->described_ticks) == start_ticks)
        cause = slot->note.cause;
    else if (view->threadless_pid != 0 && cause.blocker.descriptor >= 0 && threshold_ticks != 0)
        descriptor_describe((uint32_t)view->threadless_pid, identity.tid, &cause);
    cause.threshold_ticks = threshold_ticks;
    cause.blocked_ticks = start_ticks;
    /* A thread that waits for itself holds the lock for as long as it waits. */
    if (cause.blocker.holder == identity.tid)
        cause.held_from_ticks = cause.held_to_ticks = start_ticks;
    /* Nothing wakes in a process that sleeps, so nobody saw when it was killed. */
    if (!view->is_present)
        cause.blocker.flags |= BLOCKER_ENDED_UNSEEN;
    add_cause(&entry, &cause);
    if (view_is_unchanged(&open->start_ticks, start_ticks) && place.frame_count <= WAIT_MAX_FRAMES)
        placed_entry_put(section, entry, &place);
}

void open_waits_put(const struct region_view *view, struct buffer *chunk)
{
    size_t position = chunk_section_begin(chunk);
    struct slot_walk walk = slot_walk_begin(view);
    for (const struct slot *slot; (slot = slot_walk_next(&walk));) {
        uint64_t offset = (uint64_t)((const char *)slot - (const char *)view->header);
        if (atomic_load(&slot->wait.sequence) % 2 != 0)
            put_wait(view, slot, chunk);
        else if (atomic_load(&slot->parts) & SLOT_HAS_CALL &&
                 view_at(view, &view->pool, offset, sizeof *slot))
            put_call(view, slot, chunk);
    }
    chunk_section_end(chunk, position, SECTION_OPEN_WAITS);
}
