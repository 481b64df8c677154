#include "tool/recording/chunks/record_filter.h"

#include "common/format/encode.h"

#include <glib.h>

struct sifting {
    struct record_filter sieve;
    struct buffer *kept;
    struct record_walk walk;
    GArray *settings;     /* struct cursor: the timeless records in force, the thread's first */
    uint32_t index;       /* of the current record */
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

static void part_open(struct sifting *sifting)
{
    sifting->header = sifting->walk.block;
    sifting->header.base_ticks = sifting->clock_ticks;
    sifting->header.missed_events = sifting->missed_events;
    sifting->header.delivered_bytes = 0;
    sifting->header.records_before = (uint16_t)sifting->index;
    sifting->position = sifting->kept->size;
    buffer_put(sifting->kept, &sifting->header, sizeof sifting->header);
    sifting->is_open = true;
    sifting->has_stack = false;
    sifting->settings_written = 0;
    sifting->missed_events = 0;
}

static void part_close(struct sifting *sifting)
{
    struct buffer *kept = sifting->kept;
    if (sifting->is_open && !kept->failed) {
        sifting->header.data_bytes =
            (uint32_t)(kept->size - sifting->position - sizeof sifting->header);
        memcpy(kept->data + sifting->position, &sifting->header, sizeof sifting->header);
    }
    sifting->is_open = false;
}

/* The current RECORD_THREAD, with the name that the sieve wants. */
static struct cursor thread_renamed(struct sifting *sifting, struct cursor bytes)
{
    const struct record_filter *sieve = &sifting->sieve;
    const struct record *record = &sifting->walk.record;
    const char *name =
        sieve->thread_name ? sieve->thread_name(sieve->state, record->thread_id) : NULL;
    if (!name)
        return bytes;
    size_t length = strlen(name);
    uint8_t *start =
        buffer_reserve(&sifting->thread_record, RECORD_HEAD_BYTES + 4 * UINT_MAX_BYTES + length);
    if (!start) {
        sifting->kept->failed = true;
        return bytes;
    }
    uint8_t *end = encode_uint(start + RECORD_HEAD_BYTES, record->thread_id);
    end = encode_uint(encode_uint(end, record->thread.tid), record->thread.name_version);
    return between(start, encode_head(start, RECORD_THREAD, encode_text(end, name, length)));
}

static void note_setting(struct sifting *sifting, struct cursor bytes)
{
    GArray *settings = sifting->settings;
    if (sifting->walk.record.kind == RECORD_THREAD) {
        if (settings->len > 0) /* the gap is that of the block's first thread */
            sifting->missed_events = 0;
        bytes = thread_renamed(sifting, bytes);
        g_array_set_size(settings, 0);
        sifting->settings_written = 0;
    }
    for (guint i = 0; i < settings->len; i++) {
        if (*g_array_index(settings, struct cursor, i).at != *bytes.at)
            continue;
        g_array_remove_index(settings, i);
        sifting->settings_written -= i < sifting->settings_written;
        break;
    }
    g_array_append_val(settings, bytes);
}

/* A switch changes the owner too, so a part that lacks it needs a record that says so. */
static void note_switch(struct sifting *sifting)
{
    uint8_t *start = sifting->owner_record;
    uint8_t *end = encode_uint(start + RECORD_HEAD_BYTES, sifting->walk.record.owner);
    end = encode_head(start, RECORD_OWNER, encode_text(end, "", 0));
    note_setting(sifting, between(start, end));
    if (sifting->is_open)
        sifting->settings_written = sifting->settings->len;
}

/* Copies a long record, with `new` in place of its bytes `old`. */
static void put_changed(struct sifting *sifting, struct cursor record, struct cursor old,
                        struct cursor new)
{
    uint32_t body_bytes = (uint32_t)(record.left - RECORD_HEAD_BYTES - old.left + new.left);
    uint32_t head = record_head(sifting->walk.record.kind, body_bytes);
    buffer_put(sifting->kept, &head, sizeof head);
    put_cursor(sifting->kept, between(record.at + RECORD_HEAD_BYTES, old.at));
    put_cursor(sifting->kept, new);
    put_cursor(sifting->kept, between(old.at + old.left, record.at + record.left));
}

/* The first stack of a part cannot build on the one before it. */
static void put_with_whole_stack(struct sifting *sifting, struct cursor record)
{
    const struct recorded_stack *stack = &sifting->walk.stack;
    uint8_t whole[2 * UINT_MAX_BYTES + RECORD_MAX_FRAMES * FRAME_MAX_BYTES];
    uint8_t *end = encode_stack(whole, stack->frames, 0, stack->depth, stack->end);
    put_changed(sifting, record, stack->field, between(whole, end));
    sifting->has_stack = true;
}

static void sift_record(struct sifting *sifting, struct cursor record)
{
    const struct record_walk *walk = &sifting->walk;
    struct cursor fields = walk->record.fields;
    bool is_new =
        walk->block.data_bytes - walk->rest.left - record.left >= walk->block.delivered_bytes;
    if (!is_new || !sifting->sieve.keeps(sifting->sieve.state, walk, sifting->index, &fields)) {
        part_close(sifting);
        return;
    }
    if (!sifting->is_open)
        part_open(sifting);
    while (sifting->settings_written < sifting->settings->len)
        put_cursor(sifting->kept,
                   g_array_index(sifting->settings, struct cursor, sifting->settings_written++));

    if (walk->stack.field.at && !sifting->has_stack)
        put_with_whole_stack(sifting, record);
    else if (fields.at != walk->record.fields.at)
        put_changed(sifting, record, walk->record.fields, fields);
    else
        put_cursor(sifting->kept, record);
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

static void sift_block(struct sifting *sifting)
{
    struct record_walk *walk = &sifting->walk;
    g_array_set_size(sifting->settings, 0);
    sifting->index = walk->block.records_before;
    sifting->clock_ticks = walk->block.base_ticks;
    sifting->missed_events = walk->block.missed_events;
    for (const uint8_t *start = walk->rest.at; walk_next(walk); start = walk->rest.at) {
        if (record_kind_is_timeless(walk->record.kind)) {
            note_setting(sifting, between(start, walk->rest.at));
            continue;
        }
        sift_record(sifting, between(start, walk->rest.at));
        if (walk->record.kind == RECORD_SWITCH)
            note_switch(sifting);
        sifting->index++;
        sifting->clock_ticks = walk->record.ticks;
    }
    part_close(sifting);
}

bool record_filter_apply(struct cursor blocks, struct record_filter sieve, struct buffer *kept)
{
    g_autofree struct sifting *sifting = g_new0(struct sifting, 1);
    g_autoptr(GArray) settings = g_array_new(false, false, sizeof(struct cursor));
    sifting->sieve = sieve;
    sifting->kept = kept;
    sifting->settings = settings;
    bool is_whole = true;
    while (record_walk_begin(&sifting->walk, &blocks)) {
        sift_block(sifting);
        is_whole &= !sifting->walk.rest.failed;
    }
    buffer_free(&sifting->thread_record);
    return is_whole && !blocks.failed;
}
