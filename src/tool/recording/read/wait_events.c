#include "tool/recording/read/wait_events.h"

#include "tool/recording/read/image_threads.h"

/* A wait can outlast all that the history says of its thread, and is then left out. */
static void give_wait(struct reading *reading, const struct open_wait_entry *wait,
                      const struct recorded_stack *stack, bool is_open)
{
    const struct process_image *image = reading->image;
    const struct thread *carrier = image_thread(image, wait->thread_id);
    const struct thread *thread = image_thread(image, wait->fiber_id) ?: carrier;
    if (!carrier || !is_chosen(reading, thread))
        return;
    const struct filter *window = &reading->filter;
    int64_t start_ns = timeline_ns(image->timeline, wait->start_ticks);
    int64_t end_ns = timeline_ns(image->timeline, wait->seen_ticks);
    start_ns = MAX(start_ns, MAX(thread->start_ns, window->from_ns));
    end_ns = MIN(end_ns, MIN(thread->end_ns, window->to_ns));
    if (end_ns <= start_ns)
        return;

    struct sample_event sample = {
        .thread = thread,
        .carrier = carrier,
        .stack = stacks_intern(reading->reader->stacks, image, stack),
        .time_ns = start_ns,
        .weight_ns = (uint64_t)(end_ns - start_ns),
        .state = wait->state == SAMPLE_RUNNABLE ? SAMPLE_RUNNABLE : SAMPLE_WAIT,
        .end = stack->end,
        .context = wait->context,
        .call = wait->call.left > 0 ? pool_text(&reading->reader->pool, wait->call) : NULL,
        .is_open = is_open,
    };
    reading->visitor.sample(reading->visitor.state, &sample);
}

void waits_read(struct reading *reading, const struct record *record)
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
    give_wait(reading, &wait, &reading->walk.stack, false);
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

void waits_read_open(struct reading *reading, const struct process_image *image)
{
    reading->image = image;
    struct recorded_stack *stack = &reading->walk.stack;
    struct cursor section = cursor_make(image->open_waits.data, image->open_waits.size);
    for (struct open_wait_entry wait; open_wait_get(&section, &wait, stack);)
        give_wait(reading, &wait, stack, true);
    reading->met_damage |= section.failed;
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
