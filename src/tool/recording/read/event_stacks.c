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

    struct visitor visitor = {.sample = skip_sample,
                              .marker = skip_marker,
                              .heap = skip_total,
                              .sight =
                                  reading->visitor.sight == SIGHT_SHOWN ? SIGHT_SHOWN : SIGHT_BOTH};
    stack_tree_begin_survey(stacks_tree(reader->stacks));
    recording_read(&reader->recording, &reading->filter, &visitor, NULL);
    stack_tree_end_survey(stacks_tree(reader->stacks));
    stacks_forget_latest(reader->stacks);

    sections_free(&reader->sections);
    buffer_free(&reader->file.body);
    reader->sections = sections;
    reader->file.body = body;
}

typedef const struct stack *stack_walker(const struct reading *reading, const void *source,
                                         stack_pusher *push);

/* An event's whole stacks. Only those that the visitor may hold on to take room in the tree. */
struct walked {
    const struct stack *own;      /* for the event's `stack`; may be NULL, like the rest */
    const struct stack *shown;    /* under SIGHT_BOTH */
    const struct stack *recorded; /* under SIGHT_SHOWN */
    bool is_out_of_focus;
};

static struct walked walk_through_lens(const struct reading *reading, stack_walker *walk,
                                       const void *source)
{
    struct shown_stacks *lens = reading->reader->shown;
    enum sight sight = reading->visitor.sight;
    const struct stack *recorded =
        walk(reading, source, sight == SIGHT_BOTH ? stack_tree_push : stack_tree_pass);
    bool is_out = !shown_stacks_has_in_focus(lens, recorded);
    const struct stack *shown =
        is_out || sight == SIGHT_FOCUS ? NULL : shown_stacks_push(lens, recorded, stack_tree_push);
    if (sight == SIGHT_BOTH)
        return (struct walked){recorded, shown, NULL, is_out};
    return (struct walked){shown, NULL, recorded, is_out};
}

static inline struct walked walk_all(const struct reading *reading, stack_walker *walk,
                                     const void *source)
{
    if (reading->reader->shown && reading->visitor.sight != SIGHT_RECORDED)
        return walk_through_lens(reading, walk, source);
    return (struct walked){.own = walk(reading, source, stack_tree_push)};
}

static void weigh(struct stack_tree *tree, const struct walked *walked,
                  const struct stack_weights *weights)
{
    if (walked->own)
        stack_tree_weigh(tree, walked->own, weights);
    if (!walked->shown)
        return;
    struct stack_weights shown = *weights;
    shown.of[MEASURE_SHOWN_CPU_NS] = shown.of[MEASURE_CPU_NS];
    shown.of[MEASURE_CPU_NS] = 0;
    stack_tree_weigh(tree, walked->shown, &shown);
}

static inline bool has_passing(const struct walked *walked)
{
    return stack_is_passing(walked->own) || stack_is_passing(walked->shown);
}

static inline struct event_stack event_stack_of(const struct walked *walked)
{
    return (struct event_stack){.stack = walked->own,
                                .recorded = walked->recorded,
                                .shown = {walked->is_out_of_focus, .stack = walked->shown}};
}

static void abridge(struct stacks *stacks, const struct stack **stack, const struct stack **whole)
{
    if (!stack_is_passing(*stack))
        return;
    *whole = *stack;
    *stack = stacks_abridge(stacks, *whole);
}

static struct event_stack stack_read(struct reading *reading, stack_walker *walk,
                                     const void *source, const struct stack_weights *weights,
                                     enum event_life life)
{
    struct stacks *stacks = reading->reader->stacks;
    struct stack_tree *tree = stacks_tree(stacks);
    struct walked walked = walk_all(reading, walk, source);
    if (stack_tree_is_in_survey(tree)) {
        weigh(tree, &walked, weights);
        return (struct event_stack){0};
    }
    reading->stack_count += walked.own != NULL;
    if (!has_passing(&walked) || (life == EVENT_IS_GIVEN && reading->visitor.takes_passing_stacks))
        return event_stack_of(&walked);
    if (stack_tree_lacks_survey(tree)) {
        survey(reading);
        walked = walk_all(reading, walk, source);
    }
    reading->abridged_count += has_passing(&walked);
    struct event_stack read = event_stack_of(&walked);
    abridge(stacks, &read.stack, &read.whole);
    abridge(stacks, &read.shown.stack, &read.shown.whole_stack);
    return read;
}

static const struct stack *walk_recorded(const struct reading *reading, const void *recorded,
                                         stack_pusher *push)
{
    return stacks_walk(reading->reader->stacks, reading->image, recorded, push);
}

struct event_stack event_stack_read(struct reading *reading, const struct recorded_stack *recorded,
                                    const struct stack_weights *weights, enum event_life life)
{
    return stack_read(reading, walk_recorded, recorded, weights, life);
}

static const struct stack *walk_summed(const struct reading *reading, const void *source,
                                       stack_pusher *push)
{
    const struct summed_sample *summed = source;
    struct stack_tree *tree = stacks_tree(reading->reader->stacks);
    const GPtrArray *frames = reading->reader->recording.frames;
    const struct stack *stack = NULL;
    stack_tree_rewind(tree, 0);
    for (uint32_t i = 0; i < summed->depth; i++)
        stack = push(tree, stack, frames->pdata[summed->frames[i]]);
    return stack;
}

void sample_give(struct reading *reading, struct sample_event *sample,
                 const struct event_stack *stack)
{
    if (is_left_out(reading, &stack->shown))
        return;
    sample->stack = stack->stack;
    sample->whole_stack = stack->whole;
    sample->recorded_stack = stack->recorded;
    sample->shown = stack->shown;
    reading->visitor.sample(reading->visitor.state, sample);
}

void summed_sample_give(struct reading *reading, const struct summed_sample *summed)
{
    struct sample_event sample = summed->sample;
    struct stack_weights weights = {{[MEASURE_CPU_NS] = sample.weight_ns}};
    struct event_stack stack = stack_read(reading, walk_summed, summed, &weights, EVENT_IS_GIVEN);
    sample_give(reading, &sample, &stack);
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

static void count_sample(void *state, const struct sample_event *sample)
{
    struct lens *lens = state;
    struct lens_share *share = sample->state == SAMPLE_CPU ? &lens->cpu : &lens->off_cpu;
    share->whole_ns += sample->weight_ns;
    share->focused_ns += sample->shown.is_out_of_focus ? 0 : sample->weight_ns;
    uint64_t count = sample->state == SAMPLE_CPU ? 1 + sample->others : 0;
    lens->cpu_samples += count;
    lens->unwound_samples += sample->end == STACK_COMPLETE ? count : 0;
}

bool recording_set_lens(struct recording *recording, const struct lens *lens,
                        const struct filter *filter, GError **error)
{
    struct reader *reader = reader_of(recording);
    struct lens *own = pool_allocate(&reader->pool, sizeof *own);
    *own = *lens;
    recording->lens = own;
    reader->shown = shown_stacks_new(reader->stacks, own);
    struct visitor visitor = {own,
                              .sample = count_sample,
                              .marker = skip_marker,
                              .heap = skip_total,
                              .shows_usage = true,
                              .shows_evidence = true,
                              .sight = SIGHT_FOCUS};
    return recording_read(recording, filter, &visitor, error);
}

bool recording_has_in_focus(struct recording *recording, const struct stack *stack)
{
    return !recording->lens || shown_stacks_has_in_focus(reader_of(recording)->shown, stack);
}

const struct stack *recording_show_stack(struct recording *recording, const struct stack *stack)
{
    return recording->lens ? shown_stacks_push(reader_of(recording)->shown, stack, stack_tree_keep)
                           : stack;
}

const struct function *recording_show_innermost(struct recording *recording,
                                                const struct stack *stack)
{
    struct shown_stacks *lens = reader_of(recording)->shown;
    for (; stack; stack = stack->caller) {
        const struct frame *frame = lens ? shown_stacks_frame(lens, stack->frame) : stack->frame;
        if (frame && !frame->site)
            return frame->function;
    }
    return NULL;
}

void recording_set_stack_room(struct recording *recording, uint32_t frames)
{
    stack_tree_set_room(stacks_tree(reader_of(recording)->stacks), frames);
}
