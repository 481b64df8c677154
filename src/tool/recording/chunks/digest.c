#include "tool/recording/chunks/digest.h"

#include "common/format/decode.h"
#include "common/format/entries.h"
#include "common/format/fiber.h"
#include "common/format/marker_record.h"

struct digesting {
    struct record_walk walk;
    struct span_entry span;
    struct buffer threads;
    uint64_t owner;            /* of the latest record */
    GHashTable *name_versions; /* thread id to the version, plus 1, that `threads` has */
    GHashTable *frames;
    struct recorded_stack collected; /* the latest stack whose frames are in `frames` */
    struct recorded_stack marker_stack;
};

guint number_hash(gconstpointer key)
{
    return (guint)(GPOINTER_TO_SIZE(key) * UINT64_C(0x9e3779b97f4a7c15) >> 32);
}

static void digest_name(struct digesting *digesting)
{
    const struct record *record = &digesting->walk.record;
    uint64_t missed_events = digesting->walk.block.missed_events;
    digesting->walk.block.missed_events = 0;
    if (record->thread_id == 0)
        return;

    void *version = GSIZE_TO_POINTER((size_t)record->thread.name_version + 1);
    void *id = GSIZE_TO_POINTER(record->thread_id);
    if (missed_events == 0 && g_hash_table_lookup(digesting->name_versions, id) == version)
        return;
    g_hash_table_insert(digesting->name_versions, id, version);
    struct thread_entry thread = {.id = record->thread_id,
                                  .tid = record->thread.tid,
                                  .name_version = record->thread.name_version,
                                  .name = record->thread.name,
                                  .loss[LOSS_READER_BEHIND] = missed_events};
    thread_entry_put(&digesting->threads, &thread);
}

static void digest_life(struct digesting *digesting)
{
    const struct record *record = &digesting->walk.record;
    struct thread_entry thread = {.id = record->thread_id, .name = cursor_make(NULL, 0)};
    if (record->kind == RECORD_THREAD_START) {
        thread.start_ticks = record->ticks;
        thread.parent_id = record->start.parent_id;
        thread.creating_stack = record->start.creating_stack;
    } else {
        thread.end_ticks = record->ticks;
        thread.cpu_ns = record->end.cpu_ns;
        memcpy(thread.loss, record->end.loss, sizeof thread.loss);
    }
    thread_entry_put(&digesting->threads, &thread);
}

static void digest_fiber_life(struct digesting *digesting)
{
    const struct record *record = &digesting->walk.record;
    struct thread_entry fiber = {.id = record->fiber.id,
                                 .is_fiber = true,
                                 .parent_id = record->fiber.parent_id,
                                 .start_ticks = record->ticks,
                                 .name = record->fiber.name};
    if (record->kind == RECORD_FIBER_END) {
        fiber.start_ticks -= record->fiber.alive_ticks;
        fiber.end_ticks = record->ticks;
        fiber.run_word = run_word_parked(record->fiber.running_ticks);
        fiber.since_ticks = record->ticks - record->fiber.parked_ticks;
        fiber.carrier_id = record->fiber.carrier_id;
    }
    g_hash_table_insert(digesting->name_versions, GSIZE_TO_POINTER(fiber.id), GSIZE_TO_POINTER(2));
    thread_entry_put(&digesting->threads, &fiber);
}

/* A fiber exists once a record belongs to it, though its start and its name may be gone. Its
 * version is 1 with a name, and 0 without. */
static void digest_owner(struct digesting *digesting)
{
    const struct record *record = &digesting->walk.record;
    uint64_t id = owner_id(record->owner);
    struct cursor name = record->kind == RECORD_OWNER ? record->fiber.name : cursor_make(NULL, 0);
    size_t version = cursor_has_more(&name);
    digesting->owner = record->owner;
    if (id == 0 || record->owner != owner_fiber(id) ||
        GPOINTER_TO_SIZE(g_hash_table_lookup(digesting->name_versions, GSIZE_TO_POINTER(id))) >
            version)
        return;
    g_hash_table_insert(digesting->name_versions, GSIZE_TO_POINTER(id),
                        GSIZE_TO_POINTER(version + 1));
    thread_entry_put(&digesting->threads,
                     &(struct thread_entry){.id = id, .is_fiber = true, .name = name});
}

static void collect_frames(struct digesting *digesting, const struct recorded_stack *stack)
{
    struct recorded_stack *collected = &digesting->collected;
    uint32_t i = 0;
    while (i < stack->depth && i < collected->depth && stack->frames[i] == collected->frames[i])
        i++;
    for (; i < stack->depth; i++) {
        collected->frames[i] = stack->frames[i];
        g_hash_table_add(digesting->frames, GSIZE_TO_POINTER(stack->frames[i]));
    }
    collected->depth = stack->depth;
}

static void collect_marker_frames(struct digesting *digesting)
{
    struct recorded_marker marker;
    if (recorded_marker_read(&digesting->walk.record, &marker) &&
        (marker.parts & MARKER_HAS_STACK) &&
        recorded_marker_stack(&marker, &digesting->marker_stack))
        collect_frames(digesting, &digesting->marker_stack);
}

static void digest_block(struct digesting *digesting)
{
    const struct record *record = &digesting->walk.record;
    struct span_entry span = digesting->span;
    while (record_walk_next(&digesting->walk)) {
        if (record->owner != digesting->owner)
            digest_owner(digesting);
        if (record->kind == RECORD_THREAD) {
            digest_name(digesting);
            continue;
        }
        span.first_ticks = MIN(span.first_ticks, record->ticks);
        /* In a run of these, times only rise and nothing else changes. */
        while (record->kind == RECORD_ZONE && short_zone_is_next(&digesting->walk.rest))
            record_walk_short(&digesting->walk);
        span.last_ticks = MAX(span.last_ticks, record->ticks);
        if (record->kind == RECORD_THREAD_START || record->kind == RECORD_THREAD_END)
            digest_life(digesting);
        if (record->kind == RECORD_FIBER_START || record->kind == RECORD_FIBER_END)
            digest_fiber_life(digesting);
        if (digesting->frames && digesting->walk.stack.depth > 0)
            collect_frames(digesting, &digesting->walk.stack);
        if (digesting->frames && record->kind == RECORD_MARK)
            collect_marker_frames(digesting);
    }
    span.damaged_blocks += digesting->walk.rest.failed;
    digesting->span = span;
}

void digest_blocks(struct cursor blocks, struct buffer *digest, GHashTable *frames)
{
    struct digesting *digesting = g_new0(struct digesting, 1);
    digesting->span.first_ticks = UINT64_MAX;
    digesting->name_versions = g_hash_table_new(NULL, NULL);
    digesting->frames = frames;
    while (record_walk_begin(&digesting->walk, &blocks))
        digest_block(digesting);

    digesting->span.first_ticks = MIN(digesting->span.first_ticks, digesting->span.last_ticks);
    digesting->span.damaged_blocks += blocks.failed;
    span_entry_put(digest, &digesting->span);
    buffer_put(digest, digesting->threads.data, digesting->threads.size);
    digest->failed |= digesting->threads.failed;

    buffer_free(&digesting->threads);
    g_hash_table_destroy(digesting->name_versions);
    g_free(digesting);
}

bool heap_total_get(struct cursor *section, struct heap_entry *entry, struct recorded_stack *stack)
{
    if (!heap_entry_get(section, entry))
        return false;
    stack->depth = 0;
    if (cursor_has_more(&entry->stack))
        recorded_stack_read(stack, &entry->stack);
    return !entry->stack.failed || cursor_fail(section);
}

bool open_wait_get(struct cursor *section, struct open_wait_entry *wait,
                   struct recorded_stack *stack)
{
    if (!open_wait_entry_get(section, wait))
        return false;
    stack->depth = 0;
    recorded_stack_read(stack, &wait->stack);
    return !wait->stack.failed || cursor_fail(section);
}

void waits_collect_frames(struct cursor section, GHashTable *frames)
{
    g_autofree struct recorded_stack *stack = g_new(struct recorded_stack, 1);
    for (struct open_wait_entry wait; open_wait_get(&section, &wait, stack);) {
        for (uint32_t i = 0; i < stack->depth; i++)
            g_hash_table_add(frames, GSIZE_TO_POINTER(stack->frames[i]));
        if (wait.global != 0)
            g_hash_table_add(frames, GSIZE_TO_POINTER(wait.global));
    }
}

void heap_totals_collect_frames(struct cursor section, GHashTable *frames)
{
    g_autofree struct recorded_stack *stack = g_new(struct recorded_stack, 1);
    for (struct heap_entry entry; heap_total_get(&section, &entry, stack);) {
        for (uint32_t i = 0; i < stack->depth; i++)
            g_hash_table_add(frames, GSIZE_TO_POINTER(stack->frames[i]));
    }
}
