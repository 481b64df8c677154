#include "tool/recording/chunks/record_filter.h"

#include "common/format/encode.h"

#include <glib.h>

struct filter_pass {
    struct record_filter filter;
    struct buffer *kept;
    struct record_walk walk;
    GArray *settings; /* struct cursor: the state-setting records in force, the thread's first */
    uint32_t index;   /* of the current record */
    uint64_t clock_ticks; /* before it */
    uint64_t missed_events;
    struct buffer thread_record;
    uint8_t owner_record[RECORD_HEAD_BYTES + UINT_MAX_BYTES + 1];

    /* The part that is being written. */
    bool is_open;
    bool has_stack;
    size_t position;
    struct stored_block header;
    guint settings_written;
};

static void put_cursor(struct buffer *buffer, struct cursor bytes)
{
    buffer_put(buffer, bytes.at, bytes.left);
}

static struct cursor between(const uint8_t *start, const uint8_t *end)
{
    return cursor_make(start, (size_t)(end - start));
}

static void part_open(struct filter_pass *pass)
{
    pass->header = pass->walk.block;
    pass->header.base_ticks = pass->clock_ticks;
    pass->header.missed_events = pass->missed_events;
    pass->header.delivered_bytes = 0;
    pass->header.records_before = (uint16_t)pass->index;
    pass->position = pass->kept->size;
    buffer_put(pass->kept, &pass->header, sizeof pass->header);
    pass->is_open = true;
    pass->has_stack = false;
    pass->settings_written = 0;
    pass->missed_events = 0;
}

static void part_close(struct filter_pass *pass)
{
    struct buffer *kept = pass->kept;
    if (pass->is_open && !kept->failed) {
        pass->header.data_bytes = (uint32_t)(kept->size - pass->position - sizeof pass->header);
        memcpy(kept->data + pass->position, &pass->header, sizeof pass->header);
    }
    pass->is_open = false;
}

/* The current RECORD_THREAD, with the name that the filter wants. */
static struct cursor thread_renamed(struct filter_pass *pass, struct cursor bytes)
{
    const struct record_filter *filter = &pass->filter;
    const struct record *record = &pass->walk.record;
    const char *name =
        filter->thread_name ? filter->thread_name(filter->state, record->thread_id) : NULL;
    if (!name)
        return bytes;
    size_t length = strlen(name);
    uint8_t *start =
        buffer_reserve(&pass->thread_record, RECORD_HEAD_BYTES + 4 * UINT_MAX_BYTES + length);
    if (!start) {
        pass->kept->failed = true;
        return bytes;
    }
    uint8_t *end = encode_uint(start + RECORD_HEAD_BYTES, record->thread_id);
    end = encode_uint(encode_uint(end, record->thread.tid), record->thread.name_version);
    return between(start, encode_head(start, RECORD_THREAD, encode_text(end, name, length)));
}

static void note_setting(struct filter_pass *pass, struct cursor bytes)
{
    GArray *settings = pass->settings;
    if (pass->walk.record.kind == RECORD_THREAD) {
        if (settings->len > 0) /* the gap is that of the block's first thread */
            pass->missed_events = 0;
        bytes = thread_renamed(pass, bytes);
        g_array_set_size(settings, 0);
        pass->settings_written = 0;
    }
    for (guint i = 0; i < settings->len; i++) {
        if (*g_array_index(settings, struct cursor, i).at != *bytes.at)
            continue;
        g_array_remove_index(settings, i);
        pass->settings_written -= i < pass->settings_written;
        break;
    }
    g_array_append_val(settings, bytes);
}

/* A switch changes the owner too, so a part that lacks it needs a record that says so. */
static void note_switch(struct filter_pass *pass)
{
    uint8_t *start = pass->owner_record;
    uint8_t *end = encode_uint(start + RECORD_HEAD_BYTES, pass->walk.record.owner);
    end = encode_head(start, RECORD_OWNER, encode_text(end, "", 0));
    note_setting(pass, between(start, end));
    if (pass->is_open)
        pass->settings_written = pass->settings->len;
}

/* Copies a long record, with `new` in place of its bytes `old`. */
static void put_changed(struct filter_pass *pass, struct cursor record, struct cursor old,
                        struct cursor new)
{
    uint32_t body_bytes = (uint32_t)(record.left - RECORD_HEAD_BYTES - old.left + new.left);
    uint32_t head = record_head(pass->walk.record.kind, body_bytes);
    buffer_put(pass->kept, &head, sizeof head);
    put_cursor(pass->kept, between(record.at + RECORD_HEAD_BYTES, old.at));
    put_cursor(pass->kept, new);
    put_cursor(pass->kept, between(old.at + old.left, record.at + record.left));
}

/* The first stack of a part cannot build on the one before it. */
static void put_with_whole_stack(struct filter_pass *pass, struct cursor record)
{
    const struct recorded_stack *stack = &pass->walk.stack;
    uint8_t whole[2 * UINT_MAX_BYTES + RECORD_MAX_FRAMES * FRAME_MAX_BYTES];
    uint8_t *end = encode_stack(whole, stack->frames, 0, stack->depth, stack->end);
    put_changed(pass, record, stack->field, between(whole, end));
    pass->has_stack = true;
}

static void filter_record(struct filter_pass *pass, struct cursor record)
{
    const struct record_walk *walk = &pass->walk;
    struct cursor fields = walk->record.fields;
    bool is_new =
        walk->block.data_bytes - walk->rest.left - record.left >= walk->block.delivered_bytes;
    if (!is_new || !pass->filter.keeps(pass->filter.state, walk, pass->index, &fields)) {
        part_close(pass);
        return;
    }
    if (!pass->is_open)
        part_open(pass);
    while (pass->settings_written < pass->settings->len)
        put_cursor(pass->kept,
                   g_array_index(pass->settings, struct cursor, pass->settings_written++));

    if (walk->stack.field.at && !pass->has_stack)
        put_with_whole_stack(pass, record);
    else if (fields.at != walk->record.fields.at)
        put_changed(pass, record, walk->record.fields, fields);
    else
        put_cursor(pass->kept, record);
}

/* Unlike record_walk_next(), it skips nothing. */
static bool walk_next(struct record_walk *walk)
{
    walk->stack.field.at = NULL;
    if (walk->rest.left < SHORT_ZONE_BYTES || !(*walk->rest.at & 1) || !walk->record.thread_id)
        return record_walk_long(walk);
    record_walk_short(walk);
    return true;
}

static void filter_block(struct filter_pass *pass)
{
    struct record_walk *walk = &pass->walk;
    g_array_set_size(pass->settings, 0);
    pass->index = walk->block.records_before;
    pass->clock_ticks = walk->block.base_ticks;
    pass->missed_events = walk->block.missed_events;
    for (const uint8_t *start = walk->rest.at; walk_next(walk); start = walk->rest.at) {
        if (record_kind_is_timeless(walk->record.kind)) {
            note_setting(pass, between(start, walk->rest.at));
            continue;
        }
        filter_record(pass, between(start, walk->rest.at));
        if (walk->record.kind == RECORD_SWITCH)
            note_switch(pass);
        pass->index++;
        pass->clock_ticks = walk->record.ticks;
    }
    part_close(pass);
}

bool record_filter_apply(struct cursor blocks, struct record_filter filter, struct buffer *kept)
{
    g_autofree struct filter_pass *pass = g_new0(struct filter_pass, 1);
    g_autoptr(GArray) settings = g_array_new(false, false, sizeof(struct cursor));
    pass->filter = filter;
    pass->kept = kept;
    pass->settings = settings;
    bool is_whole = true;
    while (record_walk_begin(&pass->walk, &blocks)) {
        filter_block(pass);
        is_whole &= !pass->walk.rest.failed;
    }
    buffer_free(&pass->thread_record);
    return is_whole && !blocks.failed;
}
