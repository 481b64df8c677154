#include "tool/recording/read/overlap.h"

#include "common/format/trigger.h"
#include "tool/recording/chunks/record_filter.h"
#include "tool/recording/read/image.h"
#include "tool/recording/read/range_set.h"

enum {
    RECORD_INDEX_BITS = 16
};

/* Events that a consumer missed. */
struct gap {
    uint64_t thread_id;
    uint32_t stream;
    uint64_t begin;
    uint64_t end;
};

struct loss_tally {
    struct range_set *events;
    GArray *gaps;
    uint64_t most_lost; /* by one consumer, with and without a known thread */
    struct record_walk walk;
};

void overlap_detect(struct process_image *image, const struct process_entry *entry,
                    struct sections *sections, struct chunk_place *place)
{
    struct cursor section = sections_get(sections, SECTION_TRIGGER);
    struct trigger_entry snapshot = {0};
    trigger_entry_get(&section, &snapshot);
    place->origin =
        (struct chunk_origin){entry->followed.monotonic_ns, entry->consumer_id, entry->chunk_number,
                              MAX(entry->window_ticks, snapshot.from_ticks)};
    if (image->draft->chunk_number > 0 && (entry->consumer_id != image->draft->consumer_id ||
                                           entry->chunk_number <= image->draft->chunk_number))
        image->overlaps = true;
    image->draft->consumer_id = entry->consumer_id;
    image->draft->chunk_number = entry->chunk_number;
}

static int compare_numbers(uint64_t left, uint64_t right)
{
    return (left > right) - (left < right);
}

/* This keeps each stream in order. A later chunk can have older records than an earlier one that
 * was cut to a window, but then it has that one's too, and its copies are the ones that are read.
 */
static int compare_places(const void *a, const void *b)
{
    const struct chunk_place *left = a;
    const struct chunk_place *right = b;
    const struct chunk_origin *l = &left->origin;
    const struct chunk_origin *r = &right->origin;
    return compare_numbers(left->image->region_id, right->image->region_id)
               ?: compare_numbers(l->followed_ns - 1, r->followed_ns - 1) /* 0: after a reboot */
               ?: compare_numbers(l->consumer_id, r->consumer_id)
               ?: compare_numbers(l->chunk_number, r->chunk_number)
               ?: compare_numbers(l->window_ticks, r->window_ticks);
}

void overlap_add_events(struct range_set *events, const struct stored_block *block)
{
    range_set_add(events, block->stream, block->events_before,
                  block->events_before + block->event_count);
}

static uint64_t position_of(const struct record_walk *walk, uint32_t index)
{
    return (walk->block.number << RECORD_INDEX_BITS) + index;
}

static bool record_add(struct range_set *records, const struct record_walk *walk, uint32_t index)
{
    uint64_t position = position_of(walk, index);
    return range_set_add(records, walk->block.stream, position, position + 1) > 0;
}

static bool note_record(void *records, const struct record_walk *walk, uint32_t index,
                        struct cursor *fields)
{
    (void)fields;
    record_add(records, walk, index);
    return false;
}

static void tally_add(struct loss_tally *tally, struct sections *sections)
{
    struct cursor section = sections_get(sections, SECTION_PROCESS);
    struct process_entry entry;
    if (process_entry_get(&section, &entry))
        tally->most_lost = MAX(tally->most_lost, entry.loss[LOSS_READER_BEHIND]);

    struct record_walk *walk = &tally->walk;
    for (struct cursor blocks = sections_blocks(sections); record_walk_begin(walk, &blocks);) {
        const struct stored_block *block = &walk->block;
        overlap_add_events(tally->events, block);
        if (block->missed_events == 0 || !record_walk_next(walk))
            continue;
        struct gap gap = {walk->record.thread_id, block->stream,
                          block->events_before - block->missed_events, block->events_before};
        g_array_append_val(tally->gaps, gap);
    }
}

static void tally_apply(struct loss_tally *tally, struct process_image *image)
{
    image_extras(image)->events = range_set_copy(tally->events);
    uint64_t absent = range_set_holes(tally->events);
    struct range_set *missed = range_set_new();
    uint64_t missed_by_some = 0;
    uint64_t missed_by_all = 0;
    image_threads_forget_missed(image);
    for (guint i = 0; i < tally->gaps->len; i++) {
        const struct gap *gap = &g_array_index(tally->gaps, struct gap, i);
        uint64_t events = range_set_add(tally->events, gap->stream, gap->begin, gap->end);
        image_thread_add_missed(image, gap->thread_id, events);
        missed_by_all += events;
        missed_by_some += range_set_add(missed, gap->stream, gap->begin, gap->end);
    }
    range_set_free(missed);

    uint64_t found = MIN(missed_by_some - missed_by_all, tally->most_lost);
    uint64_t lost = MIN(MAX(missed_by_all, tally->most_lost - found), absent);
    struct process_entry *entry = &image_draft(image)->entry;
    entry->loss[LOSS_READER_BEHIND] = lost;
    entry->overwritten_events = MIN(entry->overwritten_events, absent - lost);
    image_rest(image);
}

/* The chunks are all those of one image. */
static bool recount(struct reader *reader, const struct chunk_place *places, size_t count,
                    GError **error)
{
    g_autofree struct loss_tally *tally = g_new0(struct loss_tally, 1);
    g_autoptr(GArray) gaps = g_array_new(false, false, sizeof(struct gap));
    tally->gaps = gaps;
    tally->events = range_set_new();
    struct process_image *image = (struct process_image *)places->image;
    for (size_t i = 0; i < count && !image->extras->unwindowed; i++) {
        if (places[i].origin.window_ticks != 0)
            image_extras(image)->unwindowed = range_set_new();
    }
    size_t done = 0;
    for (; done < count && reader_load(reader, &places[done], error); done++) {
        tally_add(tally, &reader->sections);
        if (image->extras->unwindowed && places[done].origin.window_ticks == 0)
            record_filter_apply(
                sections_blocks(&reader->sections),
                (struct record_filter){image->extras->unwindowed, note_record, NULL},
                &(struct buffer){0});
    }
    tally_apply(tally, image);
    range_set_free(tally->events);
    return done == count;
}

bool overlap_settle(struct reader *reader, GError **error)
{
    bool overlaps = false;
    for (guint i = 0; i < reader->images->len; i++)
        overlaps |= ((const struct process_image *)reader->images->pdata[i])->overlaps;
    if (!overlaps)
        return true;

    g_array_sort(reader->chunks, compare_places);
    const struct chunk_place *places = (const struct chunk_place *)reader->chunks->data;
    for (guint first = 0, end = 0; first < reader->chunks->len; first = end) {
        while (end < reader->chunks->len && places[end].image == places[first].image)
            end++;
        if (places[first].image->overlaps && !recount(reader, places + first, end - first, error))
            return false;
    }
    return true;
}

/* The chunks of an overlapping image are adjacent, so only the latest image is remembered. */
struct coverage {
    enum coverage_mode mode;
    const struct process_image *image;
    bool is_windowed; /* the current chunk */
    struct range_set *records;
    struct range_set *events;
    struct buffer blocks;
};

struct coverage *coverage_new(enum coverage_mode mode)
{
    struct coverage *coverage = g_new0(struct coverage, 1);
    coverage->mode = mode;
    return coverage;
}

static void coverage_forget(struct coverage *coverage)
{
    g_clear_pointer(&coverage->records, range_set_free);
    g_clear_pointer(&coverage->events, range_set_free);
}

void coverage_free(struct coverage *coverage)
{
    coverage_forget(coverage);
    buffer_free(&coverage->blocks);
    g_free(coverage);
}

static bool is_first_meeting(void *state, const struct record_walk *walk, uint32_t index,
                             struct cursor *fields)
{
    (void)fields;
    struct coverage *coverage = state;
    if (coverage->is_windowed && range_set_has(coverage->image->extras->unwindowed,
                                               walk->block.stream, position_of(walk, index)))
        return false;
    return record_add(coverage->records, walk, index);
}

static void mark_gaps(struct coverage *coverage)
{
    struct stored_block block;
    for (size_t at = 0; at < coverage->blocks.size; at += sizeof block + block.data_bytes) {
        memcpy(&block, coverage->blocks.data + at, sizeof block);
        block.missed_events = range_set_add(coverage->events, block.stream, 0, block.events_before);
        memcpy(coverage->blocks.data + at, &block, sizeof block);
    }
}

struct cursor coverage_deduplicate(struct coverage *coverage, const struct chunk_place *place,
                                   struct cursor blocks)
{
    const struct process_image *image = place->image;
    if (!image->overlaps)
        return blocks;
    if (image != coverage->image) {
        coverage_forget(coverage);
        coverage->image = image;
        coverage->records = range_set_new();
        coverage->events = range_set_copy(image->extras->events);
    }
    coverage->is_windowed = place->origin.window_ticks != 0;
    coverage->blocks.size = 0;
    /* Corrupt records were already reported when the file was opened. */
    record_filter_apply(blocks, (struct record_filter){coverage, is_first_meeting, NULL},
                        &coverage->blocks);
    if (coverage->blocks.failed)
        g_error("out of memory");
    if (coverage->mode == COVERAGE_MARKS_GAPS)
        mark_gaps(coverage);
    return cursor_make(coverage->blocks.data, coverage->blocks.size);
}
