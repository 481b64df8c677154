/* Gives events their stacks: whole while there is room, and then as the visitor needs them. */
#include "tool/recording/read/reading.h"

#include "tool/util/text.h"

static void skip_sample(void *state, const struct sample_event *sample)
{
    (void)state, (void)sample;
}

static void skip_marker(void *state, const struct marker_event *marker)
{
    (void)state, (void)marker;
}

static void skip_total(void *state, const struct heap_total *total)
{
    (void)state, (void)total;
}

/* A pass within the caller's, whose chunk is set aside meanwhile. One that fails has still weighed
 * all that the caller's will get to read. */
static void survey(const struct reading *reading)
{
    struct reader *reader = reading->reader;
    struct sections sections = reader->sections;
    struct buffer body = reader->file.body;
    reader->sections = (struct sections){0};
    reader->file.body = (struct buffer){0};

    struct visitor visitor = {.sample = skip_sample, .marker = skip_marker, .heap = skip_total};
    stack_tree_begin_survey(stacks_tree(reader->stacks));
    recording_read(&reader->recording, &reading->filter, &visitor, NULL);
    stack_tree_end_survey(stacks_tree(reader->stacks));
    stacks_forget_latest(reader->stacks);

    sections_free(&reader->sections);
    buffer_free(&reader->file.body);
    reader->sections = sections;
    reader->file.body = body;
}

typedef const struct stack *stack_walker(const struct reading *reading, const void *source);

static struct event_stack stack_read(struct reading *reading, stack_walker *walk,
                                     const void *source, const struct stack_weights *weights,
                                     enum event_life life)
{
    struct stacks *stacks = reading->reader->stacks;
    struct stack_tree *tree = stacks_tree(stacks);
    const struct stack *whole = walk(reading, source);
    if (stack_tree_is_in_survey(tree)) {
        stack_tree_weigh(tree, whole, weights);
        return (struct event_stack){0};
    }
    reading->stack_count++;
    if (life == EVENT_IS_GIVEN && reading->visitor.takes_passing_stacks)
        return (struct event_stack){whole, NULL};
    if (stack_is_passing(whole) && stack_tree_lacks_survey(tree)) {
        survey(reading);
        whole = walk(reading, source);
    }
    if (!stack_is_passing(whole))
        return (struct event_stack){whole, NULL};
    reading->abridged_count++;
    return (struct event_stack){stacks_abridge(stacks, whole), whole};
}

static const struct stack *walk_recorded(const struct reading *reading, const void *recorded)
{
    return stacks_walk(reading->reader->stacks, reading->image, recorded);
}

struct event_stack event_stack_read(struct reading *reading, const struct recorded_stack *recorded,
                                    const struct stack_weights *weights, enum event_life life)
{
    return stack_read(reading, walk_recorded, recorded, weights, life);
}

static const struct stack *walk_summed(const struct reading *reading, const void *source)
{
    const struct summed_sample *summed = source;
    struct stack_tree *tree = stacks_tree(reading->reader->stacks);
    const GPtrArray *frames = reading->reader->recording.frames;
    const struct stack *stack = NULL;
    stack_tree_rewind(tree, 0);
    for (uint32_t i = 0; i < summed->depth; i++)
        stack = stack_tree_push(tree, stack, frames->pdata[summed->frames[i]]);
    return stack;
}

void summed_sample_give(struct reading *reading, const struct summed_sample *summed)
{
    struct sample_event sample = summed->sample;
    struct stack_weights weights = {{[MEASURE_CPU_NS] = sample.weight_ns}};
    struct event_stack stack = stack_read(reading, walk_summed, summed, &weights, EVENT_IS_GIVEN);
    sample.stack = stack.stack;
    sample.whole_stack = stack.whole;
    reading->visitor.sample(reading->visitor.state, &sample);
}

/* One notice serves all passes, with the figures of the one that abridged most. */
void event_stacks_finish(const struct reading *reading)
{
    struct reader *reader = reading->reader;
    if (reading->abridged_count <= reader->abridged_count)
        return;
    reader->abridged_count = reading->abridged_count;
    g_autofree char *notice = g_strdup_printf(
        "There are more distinct stacks than fit in memory, so trees and tables show the rarest, "
        "%s "
        "of %s, with " FRAMES_LEFT_OUT ". The CPU times of functions and lines in `tacho report` "
        "count every frame. Choose a thread or a time to see more.",
        text_count(reading->abridged_count).text, text_count(reading->stack_count).text);
    g_ptr_array_remove(reader->recording.notices, (void *)reader->abridging_notice);
    reader->abridging_notice = pool_string(&reader->pool, notice);
    g_ptr_array_add(reader->recording.notices, (void *)reader->abridging_notice);
}

void recording_set_stack_room(struct recording *recording, uint32_t frames)
{
    stack_tree_set_room(stacks_tree(reader_of(recording)->stacks), frames);
}
