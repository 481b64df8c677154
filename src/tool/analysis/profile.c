/* Adds up weights by stack, and ranks source lines by them. */
#include "tool/analysis/profile.h"

#include "tool/analysis/order.h"

struct profile *profile_new(const struct recording *recording)
{
    struct profile *profile = g_new0(struct profile, 1);
    profile->recording = recording;
    profile->weights = g_array_new(false, true, sizeof(uint64_t));
    return profile;
}

void profile_free(struct profile *profile)
{
    g_array_unref(profile->weights);
    g_free(profile);
}

void profile_add(struct profile *profile, const struct stack *stack, uint64_t weight)
{
    if (stack->index >= profile->weights->len)
        g_array_set_size(profile->weights, stack->index + 1);
    g_array_index(profile->weights, uint64_t, stack->index) += weight;
    profile->total += weight;
}

/* Returns an array by frame index. A zone's label gives its weight to the code that opened it. */
static uint64_t *weigh_frames(const struct profile *profile)
{
    uint64_t *weights = g_new0(uint64_t, profile->recording->frames->len);
    for (guint i = 0; i < profile->weights->len; i++) {
        uint64_t weight = g_array_index(profile->weights, uint64_t, i);
        const struct stack *stack = weight > 0 ? profile->recording->stacks->pdata[i] : NULL;
        while (stack && stack->frame->function->kind == FUNCTION_ZONE)
            stack = stack->caller;
        if (stack)
            weights[stack->frame->index] += weight;
    }
    return weights;
}

static int compare_places(const void *left, const void *right)
{
    const struct line_weight *a = left;
    const struct line_weight *b = right;
    return order_ascending(a->function->index, b->function->index)
               ?: g_strcmp0(a->file, b->file) ?: order_ascending(a->line, b->line);
}

static int compare_weights(const void *left, const void *right)
{
    const struct line_weight *a = left;
    const struct line_weight *b = right;
    return order_descending(a->self, b->self) ?: compare_places(a, b);
}

/* A line has many addresses, and so many frames. */
static void merge_equal_places(GArray *array)
{
    g_array_sort(array, compare_places);
    struct line_weight *lines = (struct line_weight *)array->data;
    guint kept = 0;
    for (guint i = 0; i < array->len; i++) {
        if (kept > 0 && compare_places(&lines[kept - 1], &lines[i]) == 0)
            lines[kept - 1].self += lines[i].self;
        else
            lines[kept++] = lines[i];
    }
    g_array_set_size(array, kept);
}

GArray *profile_rank_lines(const struct profile *profile)
{
    const GPtrArray *frames = profile->recording->frames;
    g_autofree uint64_t *weights = weigh_frames(profile);
    GArray *lines = g_array_new(false, false, sizeof(struct line_weight));
    for (guint i = 0; i < frames->len; i++) {
        const struct frame *frame = frames->pdata[i];
        struct line_weight line = {frame->function, frame->file, frame->line, weights[i]};
        if (line.self > 0)
            g_array_append_val(lines, line);
    }
    merge_equal_places(lines);
    g_array_sort(lines, compare_weights);
    return lines;
}
