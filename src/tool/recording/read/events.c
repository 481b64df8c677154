/* Streams a recording's events to a visitor, one chunk at a time: fiber switches, off-CPU samples,
 * heap totals, zones and CPU samples. Markers are in marker_events.c.
 */
#include "tool/recording/chunks/digest.h"
#include "tool/recording/read/image.h"
#include "tool/recording/read/reading.h"
#include "tool/util/progress.h"

static void give_stretch(const struct reading *reading, struct fiber_event event, int64_t end_ns)
{
    event.duration_ns = MAX(end_ns - event.start_ns, 0);
    if (event.thread && event.thread->is_fiber && is_chosen(reading, event.thread) &&
        is_in_window(reading, event.start_ns, end_ns))
        reading->visitor.fiber(reading->visitor.state, &event);
}

static void fibers_read_switch(const struct reading *reading, const struct record *record)
{
    const struct process_image *image = reading->image;
    int64_t now_ns = timeline_ns(image->timeline, record->ticks);
    struct fiber_event ran = {
        .thread = image_thread(image, record->turn.from_id),
        .carrier = reading->carrier,
        .start_ns = timeline_ns(image->timeline, record->ticks - record->turn.ran_ticks),
    };
    struct fiber_event waited = {
        .thread = image_thread(image, owner_id(record->owner)),
        .start_ns = timeline_ns(image->timeline, record->ticks - record->turn.parked_ticks),
        .is_parked = true,
    };
    give_stretch(reading, ran, now_ns);
    give_stretch(reading, waited, now_ns);
}

/* Gives each fiber's last stretch. */
static void fibers_finish(const struct reading *reading)
{
    const GPtrArray *threads = reading->reader->pool.recording->threads;
    for (guint i = 0; i < threads->len; i++) {
        const struct thread *thread = threads->pdata[i];
        if (thread->fiber_status == FIBER_UNKNOWN)
            continue;
        struct fiber_event last = {
            .thread = thread,
            .carrier = thread->fiber_status == FIBER_RUNNING ? thread->carrier : NULL,
            .start_ns = thread->since_ns,
            .is_parked = thread->fiber_status != FIBER_RUNNING,
            .is_open = thread->fiber_status != FIBER_ENDED,
        };
        give_stretch(reading, last, thread->end_ns);
    }
}

static void give_sample(struct reading *reading, struct sample_event *sample,
                        const struct recorded_stack *recorded)
{
    struct stack_weights weights = {0};
    weights.of[sample->state == SAMPLE_CPU ? MEASURE_CPU_NS : MEASURE_WAIT_NS] = sample->weight_ns;
    struct event_stack stack = event_stack_read(reading, recorded, &weights, EVENT_IS_GIVEN);
    sample_give(reading, sample, &stack);
}

/* A wait can outlast all that the history says of its thread, and is then left out. */
static void give_wait(struct reading *reading, const struct open_wait_entry *wait,
                      const struct recorded_stack *stack, const struct filter *window, bool is_open)
{
    const struct process_image *image = reading->image;
    const struct thread *carrier = image_thread(image, wait->thread_id);
    const struct thread *thread = image_fiber(image, wait->fiber_id) ?: carrier;
    if (!carrier || !is_chosen(reading, thread))
        return;
    int64_t start_ns = timeline_ns(image->timeline, wait->start_ticks);
    int64_t end_ns = timeline_ns(image->timeline, wait->seen_ticks);
    start_ns = MAX(start_ns, MAX(thread->start_ns, window->from_ns));
    end_ns = MIN(end_ns, MIN(thread->end_ns, window->to_ns));
    if (end_ns <= start_ns)
        return;

    struct sample_event sample = {
        .thread = thread,
        .carrier = carrier,
        .time_ns = start_ns,
        .weight_ns = (uint64_t)(end_ns - start_ns),
        .state = wait->state == SAMPLE_RUNNABLE ? SAMPLE_RUNNABLE : SAMPLE_WAIT,
        .end = stack->end,
        .context = wait->context,
        .call = wait->call.left > 0 ? pool_text(&reading->reader->pool, wait->call) : NULL,
        .is_open = is_open,
    };
    give_sample(reading, &sample, stack);
}

/* Gives the parts of a wait, up to `to_ns`, that `half` and the earlier ones did not watch. A
 * half's own waits give way only to the later halves. */
static void give_unwatched(struct reading *reading, const struct open_wait_entry *wait,
                           const struct process_image *half, int64_t to_ns)
{
    struct filter window = reading->filter;
    window.to_ns = MIN(window.to_ns, to_ns);
    for (; half && half != reading->image; half = half->earlier) {
        if (half->watched_to_ns <= half->watched_from_ns)
            continue;
        struct filter after = window;
        after.from_ns = MAX(after.from_ns, half->watched_to_ns);
        give_wait(reading, wait, &reading->walk.stack, &after, false);
        window.to_ns = MIN(window.to_ns, half->watched_from_ns);
    }
    give_wait(reading, wait, &reading->walk.stack, &window, false);
}

/* Takes a RECORD_WAIT. */
static void waits_read(struct reading *reading, const struct record *record)
{
    struct open_wait_entry wait = {
        .thread_id = record->wait.thread_id,
        .fiber_id = record->wait.fiber_id,
        .context = record->wait.context,
        .state = record->wait.state,
        .start_ticks = record->ticks - record->wait.duration_ticks,
        .seen_ticks = record->ticks,
        .call = record->wait.call,
    };
    /* While a thread that records its own waits is watched from outside, it is seen better there.
     */
    const struct process_image *image = reading->image;
    const struct process_image *outside = reading->carrier ? image->outside : NULL;
    give_unwatched(reading, &wait, image->inside ? image->inside->outside : outside, INT64_MAX);
}

/* Gives the waits that had not ended at the image's newest chunk. */
static void waits_read_open(struct reading *reading, const struct process_image *image)
{
    reading->image = image;
    struct recorded_stack *stack = &reading->walk.stack;
    struct cursor section =
        cursor_make(image->extras->open_waits.data, image->extras->open_waits.size);
    for (struct open_wait_entry wait; open_wait_get(&section, &wait, stack);) {
        if (image_is_superseded(image))
            give_unwatched(reading, &wait, image->inside->outside, image->watched_to_ns);
        else
            give_wait(reading, &wait, stack, &reading->filter, true);
    }
    reading->met_damage |= section.failed;
}

static struct resident_reading resident_read(const struct process_image *image,
                                             const struct heap_residence *stored)
{
    uint64_t bytes;
    if (stored->ticks == 0 ||
        __builtin_add_overflow(stored->anonymous_bytes, stored->file_bytes, &bytes) ||
        __builtin_add_overflow(bytes, stored->shared_bytes, &bytes))
        return (struct resident_reading){0};
    return (struct resident_reading){
        .time_ns = timeline_ns(image->timeline, stored->ticks),
        .heap_bytes = stored->heap_bytes,
        .resident_bytes = bytes,
        .anonymous_bytes = stored->anonymous_bytes,
        .file_bytes = stored->file_bytes,
        .knows_files = true,
    };
}

static void heap_peaks_read(struct reading *reading, const struct process_image *image)
{
    const struct buffer *stored = &image->extras->heap_peaks;
    struct cursor section = cursor_make(stored->data, stored->size);
    for (struct heap_peak_entry entry; heap_peak_entry_get(&section, &entry);) {
        /* A process that died in its very first change has no time. */
        int64_t time_ns = entry.ticks ? timeline_ns(image->timeline, entry.ticks) : INT64_MAX;
        struct heap_peak peak = {
            .process = image->process,
            .pool = entry.is_pool ? pool_text(&reading->reader->pool, entry.pool) : NULL,
            .bytes = entry.bytes,
            .time_ns = CLAMP(time_ns, image->process->start_ns, image->process->end_ns),
        };
        for (int moment = 0; moment < HEAP_MOMENT_COUNT; moment++)
            peak.resident[moment] = resident_read(image, &entry.residences[moment]);
        reading->visitor.heap_peak(reading->visitor.state, &peak);
    }
    reading->met_damage |= section.failed;
}

/* Gives the heap totals of an image's newest chunk. */
static void heap_totals_read(struct reading *reading, const struct process_image *image)
{
    struct reader *reader = reading->reader;
    reading->image = image;
    struct recorded_stack *stack = &reading->walk.stack;
    struct cursor section = cursor_make(image->extras->heap.data, image->extras->heap.size);
    for (struct heap_entry entry; heap_total_get(&section, &entry, stack);) {
        struct heap_total total = {
            .process = image->process,
            .allocator = pool_text(&reader->pool, entry.allocator),
            .allocated = entry.allocated,
            .freed = entry.freed,
            .peak = entry.peak,
        };
        uint64_t bytes = entry.allocated.bytes;
        struct stack_weights weights = {
            {[MEASURE_ALLOCATED_BYTES] = bytes,
             [MEASURE_PEAK_BYTES] = entry.peak.bytes,
             [MEASURE_LIVE_BYTES] = bytes - MIN(bytes, entry.freed.bytes)}};
        struct event_stack read = {.shown.is_out_of_focus = sees_focus(reading)};
        if (stack->depth > 0)
            read = event_stack_read(reading, stack, &weights, EVENT_IS_GIVEN);
        total.stack = read.stack;
        if (!is_left_out(reading, &read.shown))
            reading->visitor.heap(reading->visitor.state, &total);
    }
    reading->met_damage |= section.failed;
}

static void turn_to_thread(struct reading *reading, uint64_t id)
{
    const struct thread *thread = image_thread(reading->image, id);
    reading->met_damage |= thread == NULL && id != 0;
    reading->carrier_id = id;
    reading->owner = 0;
    reading->carrier = reading->maker = thread;
    reading->thread = thread && is_chosen(reading, thread) ? thread : NULL;
}

static void turn_to_owner(struct reading *reading, uint64_t owner)
{
    const struct thread *thread = image_thread(reading->image, owner_id(owner));
    if (!thread && owner != 0)
        pool_notice(&reading->reader->pool,
                    "Some records were made on behalf of a thread that the recording does not "
                    "have, and are shown on the thread that made them.");
    reading->owner = owner;
    reading->maker = thread = thread && reading->carrier ? thread : reading->carrier;
    reading->thread = thread && is_chosen(reading, thread) ? thread : NULL;
}

/* GLib hashes only the low half. */
static void *stream_key(const struct reading *reading)
{
    return GSIZE_TO_POINTER((uint64_t)reading->walk.block.stream << 32 |
                            (reading->image->process->index * 8191 + reading->walk.block.stream));
}

static void give_gap(const struct reading *reading)
{
    const struct timeline *timeline = reading->image->timeline;
    const struct stored_block *block = &reading->walk.block;
    uint64_t ticks =
        GPOINTER_TO_SIZE(g_hash_table_lookup(reading->stream_ends, stream_key(reading)));
    struct gap_event gap = {reading->thread, reading->thread->start_ns,
                            timeline_ns(timeline, block->base_ticks), block->missed_events};
    gap.start_ns = MIN(MAX(gap.start_ns, ticks ? timeline_ns(timeline, ticks) : 0), gap.end_ns);
    if (is_in_window(reading, gap.start_ns, gap.end_ns))
        reading->visitor.gap(reading->visitor.state, &gap);
}

static void read_thread(struct reading *reading, const struct record *record)
{
    turn_to_thread(reading, record->thread_id);
    if (reading->walk.block.missed_events > 0 && reading->thread && reading->visitor.gap)
        give_gap(reading);
    if (reading->walk.block.missed_events > 0 && reading->maker)
        pairing_break(reading->pairing, reading->maker);
    reading->walk.block.missed_events = 0;
}

static inline void give_zone(struct reading *reading, struct zone_event *zone, int64_t end_ns)
{
    zone->thread = reading->thread;
    zone->duration_ns = MAX(end_ns - zone->start_ns, 0);
    if (zone->site && is_in_window(reading, zone->start_ns, end_ns))
        reading->visitor.zone(reading->visitor.state, zone);
}

/* Both ends are converted, so that rounding never makes a zone stick out of the one around it. */
static inline void read_zone(struct reading *reading, const struct record *record,
                             struct payload payload)
{
    const struct timeline *timeline = reading->image->timeline;
    struct zone_event zone = {
        .site = site_of(reading, record->event.site),
        .start_ns = timeline_ns(timeline, record->ticks - record->event.duration_ticks),
        .context = record->context,
        .payload = payload,
        .carrier = reading->carrier,
    };
    give_zone(reading, &zone, timeline_ns(timeline, record->ticks));
}

/* Fast path: most of a large recording is runs of short zones, so their shared checks are made once
 * per run. */
static void read_following_short_zones(struct reading *reading)
{
    struct record_walk *walk = &reading->walk;
    const struct timeline timeline = *reading->image->timeline;
    struct zone_event zone = {
        .thread = reading->thread, .context = walk->record.context, .carrier = reading->carrier};
    struct cursor rest = walk->rest;
    uint64_t ticks = walk->record.ticks;
    for (uint64_t word; short_zone_is_next(&rest);) {
        cursor_copy(&rest, &word, sizeof word);
        ticks += short_zone_advance(word);
        int64_t end_ns = timeline_ns(&timeline, ticks);
        zone.start_ns = timeline_ns(&timeline, ticks - short_zone_duration(word));
        zone.duration_ns = MAX(end_ns - zone.start_ns, 0);
        zone.site = site_of(reading, short_zone_site(word));
        if (zone.site && is_in_window(reading, zone.start_ns, end_ns))
            reading->visitor.zone(reading->visitor.state, &zone);
    }
    walk->rest = rest;
    walk->record.ticks = ticks;
}

static void read_zones(struct reading *reading, const struct record *record)
{
    read_zone(reading, record, (struct payload){0});
    read_following_short_zones(reading);
}

static void read_data_zone(struct reading *reading, const struct record *record)
{
    const struct site *site = site_of(reading, record->event.site);
    if (!site)
        return;
    const struct timeline *timeline = reading->image->timeline;
    read_zone(reading, record,
              payload_read(&reading->space, timeline, site->type, record->event.details));
    payload_space_clear(&reading->space);
}

static void read_sample(struct reading *reading, const struct record *record)
{
    struct sample_event sample = {
        .thread = reading->thread,
        .time_ns = timeline_ns(reading->image->timeline, record->ticks),
        .weight_ns = record->sample.weight_ns,
        .state = record->sample.state,
        .is_in_fault = record->sample.flags & SAMPLE_IN_FAULT,
        .end = reading->walk.stack.end,
        .carrier = reading->carrier,
        .context = record->context,
    };
    if (!is_in_window(reading, sample.time_ns, sample.time_ns))
        return;
    give_sample(reading, &sample, &reading->walk.stack);
}

static void read_block(struct reading *reading)
{
    const struct record *record = &reading->walk.record;
    const struct visitor *visitor = &reading->visitor;
    while (record_walk_next(&reading->walk)) {
        if (record->owner != reading->owner && record->kind != RECORD_SWITCH)
            turn_to_owner(reading, record->owner);
        if (record->kind == RECORD_THREAD)
            read_thread(reading, record);
        else if (record->kind == RECORD_SWITCH && visitor->fiber)
            fibers_read_switch(reading, record);
        else if (record->kind == RECORD_MARK)
            markers_read(reading, record);
        else if (record->kind == RECORD_WAIT && visitor->sample)
            waits_read(reading, record);
        else if (!reading->thread)
            continue;
        else if (record->kind == RECORD_ZONE && visitor->zone)
            read_zones(reading, record);
        else if (record->kind == RECORD_DATA_ZONE && visitor->zone)
            read_data_zone(reading, record);
        else if (record->kind == RECORD_SAMPLE && visitor->sample)
            read_sample(reading, record);
    }
    if (visitor->gap)
        g_hash_table_insert(reading->stream_ends, stream_key(reading),
                            GSIZE_TO_POINTER(record->ticks));
}

static bool read_chunk(struct reading *reading, struct chunk_place *place, GError **error)
{
    struct reader *reader = reading->reader;
    struct sections *sections = &reader->sections;
    if (!reader_load(reader, place, error))
        return false;
    reading->image = place->image;
    if (!place->has_given_symbols)
        reading->met_damage |= !stacks_add_symbols(reader->stacks, place->image,
                                                   sections_get(sections, SECTION_SYMBOLS));
    place->has_given_symbols = true;

    struct cursor blocks =
        coverage_deduplicate(reading->coverage, place, sections_blocks(sections));
    while (record_walk_begin(&reading->walk, &blocks))
        read_block(reading);
    reading->met_damage |= sections->is_damaged;
    return true;
}

static void give_unended(struct reading *reading, const struct zone_event *open)
{
    struct marker_event marker = {.thread = reading->thread,
                                  .carrier = reading->thread,
                                  .site = open->site,
                                  .name = open->site->name,
                                  .start_ns = open->start_ns,
                                  .duration_ns = MAX(reading->thread->end_ns - open->start_ns, 0),
                                  .phase = MARKER_UNENDED};
    if (is_in_window(reading, marker.start_ns, marker.start_ns + marker.duration_ns))
        reading->visitor.marker(reading->visitor.state, &marker);
}

static void read_open_zones(struct reading *reading, const struct process_image *image)
{
    reading->image = image;
    struct cursor section =
        cursor_make(image->extras->open_zones.data, image->extras->open_zones.size);
    for (struct open_zone_entry entry; open_zone_entry_get(&section, &entry);) {
        turn_to_thread(reading, entry.thread_id);
        struct zone_event zone = {.site = site_of(reading, entry.site),
                                  .start_ns = timeline_ns(image->timeline, entry.start_ticks),
                                  .is_open = true,
                                  .context = entry.context};
        const struct thread *thread = reading->thread;
        if (!thread)
            continue;
        if (thread->fiber_status != FIBER_PARKED)
            zone.carrier = thread->is_fiber ? thread->carrier : thread;
        bool is_marker = zone.site && zone.site->kind == SITE_MARKER;
        if (is_marker && reading->visitor.marker)
            give_unended(reading, &zone);
        else if (!is_marker && reading->visitor.zone)
            give_zone(reading, &zone, thread->end_ns);
    }
}

bool recording_read(struct recording *recording, const struct filter *filter,
                    const struct visitor *visitor, GError **error)
{
    struct reader *reader = reader_of(recording);
    g_autofree struct reading *reading = g_new0(struct reading, 1);
    reading->reader = reader;
    reading->filter = *filter;
    reading->visitor = *visitor;
    reading->coverage = coverage_new(COVERAGE_MARKS_GAPS);
    reading->stream_ends = g_hash_table_new(NULL, NULL);
    markers_begin(reading);

    struct progress progress = progress_begin("Reading", reader->file.size_bytes);
    bool is_read = true;
    for (guint i = 0; is_read && i < reader->chunks->len; i++) {
        if (visitor->stops && *visitor->stops)
            break;
        struct chunk_place *place = &g_array_index(reader->chunks, struct chunk_place, i);
        progress_update(&progress, place->offset);
        is_read = read_chunk(reading, place, error);
    }
    progress_end(&progress);
    coverage_free(reading->coverage);
    g_hash_table_destroy(reading->stream_ends);
    is_read &= pairing_finish(reading->pairing, is_read ? error : NULL);
    if (is_read && visitor->fiber)
        fibers_finish(reading);

    for (guint i = 0; is_read && (visitor->zone || visitor->marker) && i < reader->images->len; i++)
        read_open_zones(reading, reader->images->pdata[i]);
    for (guint i = 0; is_read && visitor->sample && i < reader->images->len; i++)
        waits_read_open(reading, reader->images->pdata[i]);
    for (guint i = 0; visitor->sample && i < reader->summed_samples->len; i++)
        summed_sample_give(reading,
                           &g_array_index(reader->summed_samples, struct summed_sample, i));
    for (guint i = 0; is_read && visitor->marker && i < reader->images->len; i++)
        crash_markers_read(reading, reader->images->pdata[i]);
    for (guint i = 0; is_read && visitor->heap_peak && i < reader->images->len; i++)
        heap_peaks_read(reading, reader->images->pdata[i]);
    for (guint i = 0; is_read && visitor->heap && i < reader->images->len; i++)
        heap_totals_read(reading, reader->images->pdata[i]);
    reader->recording.is_damaged |= reading->met_damage;
    event_stacks_finish(reading);
    if (reading->met_damage)
        pool_notice(&reader->pool, "Some records are damaged and are left out.");
    return is_read;
}
