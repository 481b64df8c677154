/* The builder's threads, and the blocks that hold their samples, waits and loss. */
#include "common/format/decode.h"
#include "common/format/encode.h"
#include "tool/recording/build/state.h"

enum {
    BLOCK_FULL_BYTES = 32 << 10 /* so that a block's records can be counted in 16 bits */
};

struct built_thread *built_thread_new(struct built_process *process)
{
    struct built_thread *thread = g_new0(struct built_thread, 1);
    thread->process = process;
    thread->link.data = thread;
    thread->last_stack = g_array_new(false, false, sizeof(frame_t));
    return thread;
}

static void forget_open_wait(struct built_thread *thread)
{
    g_free((char *)thread->open_wait.call);
    g_free((frame_t *)thread->open_wait.stack.frames);
    thread->open_wait = (struct built_wait){0};
    thread->open_wait_entry.size = 0;
}

void built_thread_free(struct built_thread *thread)
{
    forget_open_wait(thread);
    buffer_free(&thread->open_wait_entry);
    buffer_free(&thread->block);
    g_array_unref(thread->last_stack);
    g_free(thread->name);
    g_free(thread);
}

void built_thread_close_block(struct built_thread *thread)
{
    struct buffer *blocks = &thread->process->blocks;
    struct stored_block *header = &thread->header;
    blocks->failed |= thread->block.failed;
    if (thread->block.size > 0 && !thread->is_hidden) {
        header->data_bytes = (uint32_t)thread->block.size;
        header->stream = (uint32_t)thread->entry.id;
        buffer_put(blocks, header, sizeof *header);
        buffer_put(blocks, thread->block.data, thread->block.size);
        *header = (struct stored_block){
            .number = header->number + 1,
            .events_before = header->events_before + header->event_count,
        };
    }
    buffer_free(&thread->block);
    g_array_set_size(thread->last_stack, 0);
}

static void head_fill(struct buffer *block, size_t position, enum record_kind kind)
{
    if (!block->failed)
        encode_head(block->data + position, kind, block->data + block->size);
}

static void open_block(struct built_thread *thread, uint64_t time_ns)
{
    struct buffer *block = &thread->block;
    thread->header.base_ticks = thread->clock_ns = time_ns;
    buffer_pad_to(block, RECORD_HEAD_BYTES);
    buffer_put_uint(block, thread->entry.id);
    buffer_put_uint(block, thread->entry.tid);
    buffer_put_uint(block, thread->entry.name_version);
    buffer_put_string(block, thread->name ?: "");
    head_fill(block, 0, RECORD_THREAD);
}

size_t built_record_begin(struct built_thread *thread, uint64_t time_ns, int time_shift)
{
    if (thread->block.size == 0)
        open_block(thread, time_ns);
    size_t position = thread->block.size;
    uint8_t start[RECORD_HEAD_BYTES + UINT_MAX_BYTES] = {0};
    uint8_t *end = encode_time(start + RECORD_HEAD_BYTES, &thread->clock_ns, time_ns, time_shift);
    buffer_put(&thread->block, start, (size_t)(end - start));
    return position;
}

void built_record_end(struct built_thread *thread, size_t position, enum record_kind kind)
{
    size_t bytes = thread->block.size - position;
    head_fill(&thread->block, position, kind);
    thread->header.event_count += kind == RECORD_SAMPLE || kind == RECORD_MARK;
    if (thread->block.size >= BLOCK_FULL_BYTES)
        built_thread_close_block(thread);
    built_process_count_pending(thread->process, bytes);
}

static struct built_stack stack_limit(struct built_stack stack)
{
    if (stack.depth <= RECORD_MAX_FRAMES)
        return stack;
    return (struct built_stack){stack.frames + stack.depth - RECORD_MAX_FRAMES, RECORD_MAX_FRAMES,
                                STACK_TOO_DEEP};
}

static void note_kernel_frames(struct built_process *process, struct built_stack stack, size_t from)
{
    for (size_t i = from; i < stack.depth; i++) {
        if (frame_module(stack.frames[i]) == KERNEL_MODULE_ID)
            g_hash_table_add(process->kernel_frames, GSIZE_TO_POINTER(stack.frames[i]));
    }
}

static void stack_put_after(struct built_process *process, struct buffer *out,
                            struct built_stack stack, size_t kept)
{
    note_kernel_frames(process, stack, kept);
    uint8_t *at = buffer_reserve(out, (2 + stack.depth - kept) * FRAME_MAX_BYTES);
    if (at)
        out->size += (size_t)(encode_stack(at, stack.frames, kept, stack.depth, stack.end) - at);
}

void built_stack_put(struct built_process *process, struct buffer *out, struct built_stack stack)
{
    stack_put_after(process, out, stack_limit(stack), 0);
}

static void stack_put_in_block(struct built_thread *thread, struct built_stack stack)
{
    stack = stack_limit(stack);
    GArray *last = thread->last_stack;
    guint kept = 0;
    while (kept < MIN(stack.depth, last->len) &&
           stack.frames[kept] == g_array_index(last, frame_t, kept))
        kept++;
    stack_put_after(thread->process, &thread->block, stack, kept);
    g_array_set_size(last, kept);
    if (stack.depth > kept)
        g_array_append_vals(last, stack.frames + kept, (guint)stack.depth - kept);
}

struct built_thread *built_thread_start(struct built_process *process,
                                        const struct built_thread *parent, uint32_t tid,
                                        const char *name, uint64_t start_ns)
{
    struct built_thread *thread = built_thread_new(process);
    thread->entry = (struct thread_entry){.id = ++process->last_thread_id,
                                          .parent_id = parent ? parent->entry.id : 0,
                                          .tid = tid,
                                          .start_ticks = start_ns};
    thread->name = g_strdup(name);
    g_queue_push_tail_link(&process->threads, &thread->link);

    size_t position = built_record_begin(thread, start_ns, 0);
    buffer_put_uint(&thread->block, thread->entry.parent_id);
    buffer_put_uint(&thread->block, 0);
    built_record_end(thread, position, RECORD_THREAD_START);
    return thread;
}

/* A block names its thread once, so the new name needs a new block. */
void built_thread_rename(struct built_thread *thread, const char *name)
{
    if (g_strcmp0(name, thread->name) == 0)
        return;
    built_thread_close_block(thread);
    g_free(thread->name);
    thread->name = g_strdup(name);
    thread->entry.name_version++;
}

void built_thread_hide(struct built_thread *thread)
{
    thread->is_hidden |= thread->header.number == 0;
}

void built_thread_set_cpu(struct built_thread *thread, uint64_t cpu_ns)
{
    thread->entry.cpu_ns = cpu_ns;
}

void built_thread_end(struct built_thread *thread, uint64_t end_ns)
{
    if (thread->open_wait_entry.size > 0)
        built_thread_add_wait(thread, &thread->open_wait);
    size_t position = built_record_begin(thread, end_ns, 0);
    buffer_put_uint(&thread->block, thread->entry.cpu_ns);
    buffer_put_uint(&thread->block, LOSS_CAUSE_COUNT);
    for (size_t cause = 0; cause < LOSS_CAUSE_COUNT; cause++)
        buffer_put_uint(&thread->block, thread->entry.loss[cause]);
    built_record_end(thread, position, RECORD_THREAD_END);
    built_thread_close_block(thread);
    g_queue_unlink(&thread->process->threads, &thread->link);
    built_thread_free(thread);
}

void built_thread_add_sample(struct built_thread *thread, uint64_t time_ns, uint64_t weight_ns,
                             struct built_stack stack)
{
    size_t position = built_record_begin(thread, time_ns, SAMPLE_TIME_SHIFT);
    buffer_put_uint(&thread->block, weight_ns);
    buffer_put_uint(&thread->block, SAMPLE_CPU);
    stack_put_in_block(thread, stack);
    built_record_end(thread, position, RECORD_SAMPLE);
}

void built_thread_add_wait(struct built_thread *thread, const struct built_wait *wait)
{
    struct buffer *block = &thread->block;
    size_t position = built_record_begin(thread, wait->end_ns, 0);
    buffer_put_uint(block, wait->end_ns - MIN(wait->start_ns, wait->end_ns));
    buffer_put_uint(block, thread->entry.id);
    buffer_put_uint(block, wait->fiber_id);
    buffer_put_uint(block, wait->context);
    buffer_put_uint(block, wait->state);
    buffer_put_string(block, wait->call ?: "");
    stack_put_in_block(thread, wait->stack);

    /* Before the record ends, since a chunk that had both would count the time twice. */
    const struct built_wait *open = &thread->open_wait;
    if (wait == open || (wait->end_ns > open->start_ns && wait->start_ns <= open->end_ns))
        forget_open_wait(thread);
    built_record_end(thread, position, RECORD_WAIT);
}

void built_thread_set_open_wait(struct built_thread *thread, const struct built_wait *wait,
                                const struct built_blocker *blocker)
{
    static const struct built_blocker unknown = {.blocker.descriptor = -1};
    forget_open_wait(thread);
    if (!wait)
        return;
    blocker = blocker ?: &unknown;
    struct built_wait *open = &thread->open_wait;
    *open = *wait;
    open->call = g_strdup(wait->call);
    open->stack = stack_limit(wait->stack);
    open->stack.frames = g_memdup2(open->stack.frames, open->stack.depth * sizeof(frame_t));

    struct buffer stack = {0};
    built_stack_put(thread->process, &stack, open->stack);
    struct open_wait_entry entry = {
        .thread_id = thread->entry.id,
        .fiber_id = wait->fiber_id,
        .context = wait->context,
        .state = wait->state,
        .start_ticks = wait->start_ns,
        .seen_ticks = wait->end_ns,
        .blocked_ticks = blocker->blocked_ns,
        .held_from_ticks = blocker->held_from_ns,
        .held_to_ticks = blocker->held_to_ns,
        .global = blocker->global,
        .kind = blocker->blocker.kind,
        .flags = blocker->blocker.flags,
        .address = blocker->blocker.address,
        .descriptor = (uint32_t)blocker->blocker.descriptor + 1U,
        .holder = blocker->blocker.holder,
        .call = cursor_of_string(wait->call),
        .stack = cursor_make(stack.data, stack.size),
        .name = cursor_of_string(blocker->name),
    };
    open_wait_entry_put(&thread->open_wait_entry, &entry);
    thread->open_wait_entry.failed |= stack.failed;
    buffer_free(&stack);
}

void built_thread_dump(struct built_thread *thread, struct buffer *threads, struct buffer *waits)
{
    built_thread_close_block(thread);
    if (thread->is_hidden)
        return;
    struct thread_entry entry = thread->entry;
    entry.name = cursor_of_string(thread->name);
    thread_entry_put(threads, &entry);
    waits->failed |= thread->open_wait_entry.failed;
    if (thread->open_wait_entry.size > 0)
        buffer_put(waits, thread->open_wait_entry.data, thread->open_wait_entry.size);
    note_kernel_frames(thread->process, thread->open_wait.stack, 0);
}

/* Where chunks overlap, a reader recounts this loss from the gaps between a stream's events. The
 * thread's next block tells of the gap, but may never come. So an empty block, as in an edited
 * file, claims the event after the gap and gives it an end. */
static void leave_gap(struct built_thread *thread, uint64_t events)
{
    struct stored_block *next = &thread->header;
    built_thread_close_block(thread);
    next->events_before += next->event_count + events;
    next->missed_events += events;
    next->event_count = 1;
    struct stored_block end = {.events_before = next->events_before,
                               .stream = (uint32_t)thread->entry.id,
                               .event_count = 1};
    buffer_put(&thread->process->blocks, &end, sizeof end);
    built_process_count_pending(thread->process, sizeof end);
}

void built_process_add_loss(struct built_process *process, struct built_thread *thread,
                            enum loss_cause cause, uint64_t records)
{
    process->entry.loss[cause] += records;
    if (cause == LOSS_READER_BEHIND && records > 0)
        leave_gap(thread ?: process->unowned, records);
    else if (thread)
        thread->entry.loss[cause] += records;
}
