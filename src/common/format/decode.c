#include "common/format/decode.h"

static void decode_thread(struct record_walk *walk, struct cursor *fields)
{
    struct record *record = &walk->record;
    record->thread_id = cursor_uint(fields);
    record->owner = 0;
    record->context = 0;
    record->thread.tid = (uint32_t)cursor_uint(fields);
    record->thread.name_version = (uint32_t)cursor_uint(fields);
    record->thread.name = cursor_text(fields);
}

static void decode_context(struct record_walk *walk, struct cursor *fields)
{
    walk->record.context = cursor_uint(fields);
}

static void decode_owner(struct record_walk *walk, struct cursor *fields)
{
    walk->record.owner = cursor_uint(fields);
    walk->record.fiber.name = cursor_text(fields);
}

static void decode_fiber_start(struct record_walk *walk, struct cursor *fields)
{
    walk->record.fiber.id = cursor_uint(fields);
    walk->record.fiber.parent_id = cursor_uint(fields);
    walk->record.fiber.name = cursor_text(fields);
}

static void decode_fiber_end(struct record_walk *walk, struct cursor *fields)
{
    decode_fiber_start(walk, fields);
    walk->record.fiber.alive_ticks = cursor_uint(fields);
    walk->record.fiber.running_ticks = cursor_uint(fields);
    walk->record.fiber.parked_ticks = cursor_uint(fields);
    walk->record.fiber.carrier_id = cursor_uint(fields);
}

static void decode_switch(struct record_walk *walk, struct cursor *fields)
{
    struct record *record = &walk->record;
    record->turn.from_id = owner_id(record->owner);
    record->turn.ran_ticks = cursor_uint(fields);
    record->owner = owner_fiber(cursor_uint(fields));
    record->turn.parked_ticks = cursor_uint(fields);
}

static void decode_thread_start(struct record_walk *walk, struct cursor *fields)
{
    walk->record.start.parent_id = cursor_uint(fields);
    walk->record.start.creating_stack = cursor_uint(fields);
}

static void decode_thread_end(struct record_walk *walk, struct cursor *fields)
{
    walk->record.end.cpu_ns = cursor_uint(fields);
    cursor_uints(fields, walk->record.end.loss, LOSS_CAUSE_CAPACITY);
}

static void decode_mark(struct record_walk *walk, struct cursor *fields)
{
    walk->record.event.site = (uint32_t)cursor_uint_below(fields, SITE_ID_LIMIT);
    walk->record.event.duration_ticks = 0;
    walk->record.event.details = *fields;
}

static void decode_zone(struct record_walk *walk, struct cursor *fields)
{
    decode_mark(walk, fields);
    walk->record.event.duration_ticks = cursor_uint(fields);
    walk->record.event.details = *fields;
}

void recorded_stack_read(struct recorded_stack *stack, struct cursor *fields)
{
    stack->field = *fields;
    stack->depth = (uint32_t)cursor_uint_below(fields, stack->depth + 1);
    uint64_t room = RECORD_MAX_FRAMES - stack->depth;
    uint64_t word = cursor_uint_below(fields, (room + 1) << STACK_END_BITS);
    stack->end = word & ((1 << STACK_END_BITS) - 1);

    frame_t frame = 0;
    for (uint64_t count = word >> STACK_END_BITS; count > 0; count--) {
        frame = cursor_frame(fields, frame);
        stack->frames[stack->depth++] = frame;
    }
    stack->field.left -= fields->left;
}

static void decode_sample(struct record_walk *walk, struct cursor *fields)
{
    walk->record.sample.weight_ns = cursor_uint(fields);
    walk->record.sample.state = cursor_uint_below(fields, SAMPLE_RUNNABLE + 1);
    recorded_stack_read(&walk->stack, fields);
    walk->record.sample.flags = cursor_has_more(fields) ? cursor_uint(fields) : 0;
}

static void decode_wait(struct record_walk *walk, struct cursor *fields)
{
    struct record *record = &walk->record;
    record->wait.duration_ticks = cursor_uint(fields);
    record->wait.thread_id = cursor_uint(fields);
    record->wait.fiber_id = cursor_uint(fields);
    record->wait.context = cursor_uint(fields);
    record->wait.state = cursor_uint_below(fields, SAMPLE_RUNNABLE + 1);
    record->wait.call = cursor_text(fields);
    recorded_stack_read(&walk->stack, fields);
}

/* A kind that is not listed starts with a time in ticks, which keeps the block's clock right. */
static const struct {
    void (*decode)(struct record_walk *walk, struct cursor *fields);
    bool is_timeless;
    int time_shift;
} kinds[128] = {
    [RECORD_THREAD] = {.decode = decode_thread, .is_timeless = true},
    [RECORD_THREAD_START] = {.decode = decode_thread_start},
    [RECORD_THREAD_END] = {.decode = decode_thread_end},
    [RECORD_ZONE] = {.decode = decode_zone},
    [RECORD_MARK] = {.decode = decode_mark},
    [RECORD_SAMPLE] = {.decode = decode_sample, .time_shift = SAMPLE_TIME_SHIFT},
    [RECORD_OWNER] = {.decode = decode_owner, .is_timeless = true},
    [RECORD_FIBER_START] = {.decode = decode_fiber_start},
    [RECORD_FIBER_END] = {.decode = decode_fiber_end},
    [RECORD_SWITCH] = {.decode = decode_switch},
    [RECORD_WAIT] = {.decode = decode_wait},
    [RECORD_CONTEXT] = {.decode = decode_context, .is_timeless = true},
    [RECORD_DATA_ZONE] = {.decode = decode_zone},
};

bool record_kind_is_timeless(uint32_t kind)
{
    return kinds[kind].is_timeless;
}

bool record_walk_begin(struct record_walk *walk, struct cursor *section)
{
    if (!cursor_has_more(section))
        return false;
    cursor_copy(section, &walk->block, sizeof walk->block);
    walk->rest = cursor_take(section, walk->block.data_bytes);
    walk->record.thread_id = 0;
    walk->record.ticks = walk->block.base_ticks;
    walk->stack.depth = 0;
    return !section->failed;
}

bool record_walk_long(struct record_walk *walk)
{
    if (!cursor_has_more(&walk->rest))
        return false;
    uint32_t head;
    cursor_copy(&walk->rest, &head, sizeof head);
    struct cursor fields = cursor_take(&walk->rest, head >> 8);

    struct record *record = &walk->record;
    record->kind = (uint8_t)head >> 1;
    if (!kinds[record->kind].is_timeless)
        record->ticks = cursor_time(&fields, record->ticks, kinds[record->kind].time_shift);
    record->fields = fields;
    if (kinds[record->kind].decode)
        kinds[record->kind].decode(walk, &fields);

    bool needs_thread = record->kind != RECORD_THREAD && record->kind != RECORD_WAIT;
    if (fields.failed || (head & 1) || (needs_thread && record->thread_id == 0))
        return cursor_fail(&walk->rest);
    return true;
}
