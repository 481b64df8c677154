/* Decides which records an edit keeps, and empties the values that it removes. */
#include "common/format/marker_record.h"
#include "tool/recording/edit/edit.h"
#include "tool/recording/read/payload.h"

static void note_outer_times(void *state, const struct marker_event *marker)
{
    struct editing *editing = state;
    int64_t ends_ns[] = {marker->start_ns, marker->start_ns + marker->duration_ns};
    for (size_t i = 0; i < G_N_ELEMENTS(ends_ns); i++) {
        if (!editing_overlaps_window(editing, ends_ns[i], ends_ns[i]))
            g_hash_table_add(editing->outer_times, GSIZE_TO_POINTER(ends_ns[i]));
    }
}

bool edit_records_prepare(struct editing *editing, GError **error)
{
    const struct filter *filter = &editing->edit->filter;
    struct visitor visitor = {.state = editing, .marker = note_outer_times};
    return (filter->from_ns == INT64_MIN && filter->to_ns == INT64_MAX) ||
           recording_read(editing->recording, filter, &visitor, error);
}

/* A start and an end are separate records, and either is wrong without the other. */
static bool marker_is_in_window(const struct editing *editing, const struct record *record,
                                const struct recorded_marker *marker)
{
    const struct timeline *timeline = editing->image->timeline;
    int64_t time_ns = marker->time ? timeline_moment_ns(timeline, marker->time)
                                   : timeline_ns(timeline, record->ticks);
    int64_t since_ns =
        marker->since ? MIN(timeline_moment_ns(timeline, marker->since), time_ns) : time_ns;
    if (!(marker->parts & (MARKER_IS_START | MARKER_IS_END)))
        return editing_overlaps_window(editing, since_ns, time_ns);
    int64_t half_ns = marker->parts & MARKER_IS_START ? since_ns : time_ns;
    return editing_overlaps_window(editing, half_ns, half_ns) ||
           g_hash_table_contains(editing->outer_times, GSIZE_TO_POINTER(half_ns));
}

/* A record that is kept brings the names of its thread and its owner with it. */
static bool hides_id(const struct editing *editing, uint64_t id)
{
    return editing->edit->hides_threads && image_thread(editing->image, id) &&
           !editing_keeps_thread_id(editing, id);
}

static bool keeps_marker(const struct editing *editing, const struct record *record,
                         const struct thread *maker)
{
    struct recorded_marker marker;
    if (!recorded_marker_read(record, &marker))
        return false;
    const struct process_image *image = editing->image;
    const struct thread *target = marker.target == TARGET_MAIN_THREAD
                                      ? image->main_thread
                                      : image_thread(image, marker.target);
    if (hides_id(editing, marker.stack_thread_id))
        return false;
    return editing_keeps_thread(editing, target ?: maker) &&
           marker_is_in_window(editing, record, &marker);
}

static bool has_url(const struct recorded_value *value)
{
    struct cursor sign =
        value->kind == TACHO_VALUE_TEXT16 ? cursor_make(":\0/\0/", 6) : cursor_make("://", 3);
    return value_kind_is_text(value->kind) &&
           memmem(value->text.at, value->text.left, sign.at, sign.left);
}

/* A value without a field is shown nowhere, so nobody could check it. */
static bool removes_value(const struct editing *editing, const struct marker_type *type,
                          uint64_t index, const struct recorded_value *value)
{
    const struct edit *edit = editing->edit;
    if (!type || index >= type->field_count)
        return true;
    const struct field *field = &type->fields[index];
    return editing_removes_format(editing, field->format) ||
           (edit->removals & REMOVE_URLS && has_url(value)) ||
           (edit->dropped_fields && g_hash_table_contains(edit->dropped_fields, field->key));
}

static void put_span(struct buffer *buffer, const uint8_t *start, const uint8_t *end)
{
    buffer_put(buffer, start, (size_t)(end - start));
}

static bool remove_values(struct editing *editing, const struct record *record,
                          const struct marker_type *type, struct cursor *fields)
{
    static const uint8_t NULL_VALUE = TACHO_VALUE_NULL << VALUE_KIND_SHIFT;
    struct buffer *changed = &editing->fields;
    struct cursor values = record->event.details;
    const uint8_t *copied_to = fields->at;
    uint64_t count = cursor_has_more(&values) ? cursor_uint(&values) : 0;
    changed->size = 0;
    for (uint64_t i = 0; i < count && !values.failed; i++) {
        const uint8_t *value_at = values.at;
        struct recorded_value value = recorded_value_read(&values);
        if (!removes_value(editing, type, i, &value))
            continue;
        put_span(changed, copied_to, value_at);
        buffer_put(changed, &NULL_VALUE, sizeof NULL_VALUE);
        copied_to = values.at;
    }
    if (changed->size > 0) {
        put_span(changed, copied_to, fields->at + fields->left);
        *fields = cursor_make(changed->data, changed->size);
    }
    return !values.failed && !changed->failed;
}

static bool keeps_site_record(struct editing *editing, const struct record *record,
                              const struct thread *maker, struct cursor *fields)
{
    const struct edit *edit = editing->edit;
    const struct site *site = by_id(editing->image->ids->sites, record->event.site);
    if (!editing_keeps_site(editing, site))
        return false;
    bool is_kept =
        record->kind == RECORD_MARK
            ? keeps_marker(editing, record, maker)
            : editing_keeps_thread(editing, maker) &&
                  editing_overlaps_ticks(editing, record->ticks - record->event.duration_ticks,
                                         record->ticks);
    if (!is_kept || record->kind == RECORD_ZONE || !(edit->removals || edit->dropped_fields))
        return is_kept;
    return remove_values(editing, record, site->type, fields);
}

static bool keeps_stretch(const struct editing *editing, uint64_t id, uint64_t length_ticks,
                          uint64_t end_ticks)
{
    return editing_keeps_thread_id(editing, id) &&
           editing_overlaps_ticks(editing, end_ticks - length_ticks, end_ticks);
}

static bool keeps_switch(const struct editing *editing, const struct record *record)
{
    return !hides_id(editing, record->turn.from_id) &&
           (keeps_stretch(editing, record->turn.from_id, record->turn.ran_ticks, record->ticks) ||
            keeps_stretch(editing, owner_id(record->owner), record->turn.parked_ticks,
                          record->ticks));
}

static bool keeps_wait(const struct editing *editing, const struct record *record)
{
    return editing_keeps_waiter(editing, record->wait.thread_id, record->wait.fiber_id) &&
           editing_overlaps_ticks(editing, record->ticks - record->wait.duration_ticks,
                                  record->ticks);
}

/* Folded threads are kept or left out as one, so their own times must decide. */
static bool keeps_life(const struct editing *editing, uint64_t id, uint64_t length_ticks,
                       uint64_t end_ticks)
{
    const struct thread *thread = image_thread(editing->image, id);
    return thread && thread->folded_count ? keeps_stretch(editing, id, length_ticks, end_ticks)
                                          : editing_keeps_thread(editing, thread);
}

bool edit_records_keep(void *state, const struct record_walk *walk, uint32_t index,
                       struct cursor *fields)
{
    (void)index;
    struct editing *editing = state;
    const struct record *record = &walk->record;
    if (hides_id(editing, record->thread_id) || hides_id(editing, owner_id(record->owner)))
        return false;
    const struct thread *maker = image_thread(editing->image, owner_id(record->owner))
                                     ?: image_thread(editing->image, record->thread_id);
    switch (record->kind) {
    case RECORD_ZONE:
    case RECORD_DATA_ZONE:
    case RECORD_MARK:
        return keeps_site_record(editing, record, maker, fields);
    case RECORD_WAIT:
        return keeps_wait(editing, record);
    case RECORD_SWITCH:
        return keeps_switch(editing, record);
    case RECORD_THREAD_START:
    case RECORD_THREAD_END:
        return keeps_life(editing, record->thread_id, 0, record->ticks);
    case RECORD_FIBER_START:
        return keeps_life(editing, record->fiber.id, 0, record->ticks);
    case RECORD_FIBER_END:
        return keeps_life(editing, record->fiber.id, record->fiber.alive_ticks, record->ticks);
    default:
        return editing_keeps_thread(editing, maker) &&
               editing_overlaps_ticks(editing, record->ticks, record->ticks);
    }
}
