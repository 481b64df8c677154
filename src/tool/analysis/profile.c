/* Adds up weights by stack. */
#include "tool/analysis/profile.h"

#include "tool/recording/python.h"

struct profile *profile_new(const struct recording *recording)
{
    struct profile profile = {
        .recording = recording,
        .weights = weights_new(),
        .gaps = weights_new(),
        .passing_leaves = weights_new(),
        .passing_functions = g_array_new(false, true, sizeof(struct passing_weight)),
        .passing_attributions = attributions_new(),
        .namesakes = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL),
    };
    return g_memdup2(&profile, sizeof profile);
}

void profile_free(struct profile *profile)
{
    g_array_unref(profile->weights);
    g_array_unref(profile->gaps);
    g_array_unref(profile->passing_leaves);
    g_array_unref(profile->passing_functions);
    attributions_free(profile->passing_attributions);
    g_hash_table_destroy(profile->namesakes);
    g_free(profile);
}

char *function_namesake_key(const struct function *function)
{
    if (!function_is_interpreted(function))
        return g_strdup(function->name);
    const char *file;
    python_origin_of(function->module->path, &file);
    return g_strconcat(function->name, "\n", file, NULL);
}

struct passing_weight *profile_passing_weights(const struct profile *profile)
{
    GArray *weights = profile->passing_functions;
    for (guint i = weights->len; i < profile->recording->functions->len; i++) {
        const struct function *function = profile->recording->functions->pdata[i];
        g_autofree char *key = function_namesake_key(function);
        const struct function *first = g_hash_table_lookup(profile->namesakes, key);
        if (!first)
            g_hash_table_insert(profile->namesakes, g_steal_pointer(&key), (void *)function);
        g_array_append_vals(weights, &(struct passing_weight){.namesake = first ? first->index : i},
                            1);
    }
    return (struct passing_weight *)weights->data;
}

/* Adds to each function from `stack` up to `end` that this stack has not had yet. */
static void add_to_functions(struct profile *profile, const struct stack *stack,
                             const struct stack *end, uint64_t weight)
{
    struct passing_weight *all = profile_passing_weights(profile);
    for (; stack != end; stack = stack->caller) {
        if (stack->frame->function->kind == FUNCTION_ZONE)
            continue;
        struct passing_weight *own = &all[stack->frame->function->index];
        own->total += own->seen_in != profile->passing_count ? weight : 0;
        own->total_of_name +=
            all[own->namesake].name_seen_in != profile->passing_count ? weight : 0;
        own->seen_in = all[own->namesake].name_seen_in = profile->passing_count;
    }
}

static void add_passing(struct profile *profile, const struct stack *stack, uint64_t weight)
{
    const struct stack *kept = stack_kept_part(stack);
    weights_add(profile->gaps, kept ? kept->index + 1 : 0, weight);
    profile->passing_count++;
    attributions_add(profile->passing_attributions, stack, weight);
    /* The tree has the weight of the functions in the kept part. */
    add_to_functions(profile, kept, NULL, 0);
    add_to_functions(profile, stack, kept, weight);
    const struct stack *leaf = stack_skip_zones(stack);
    if (leaf) {
        weights_add(profile->passing_leaves, leaf->frame->index, weight);
        profile_passing_weights(profile)[leaf->frame->function->index].self += weight;
    }
}

void profile_add(struct profile *profile, const struct stack *stack, uint64_t weight)
{
    if (stack_is_passing(stack))
        add_passing(profile, stack, weight);
    else
        weights_add(profile->weights, stack->index, weight);
    profile->total += weight;
}

GArray *profile_sum_attributions(const struct profile *profile, unsigned fields)
{
    struct attributions *attributions = attributions_new();
    for (guint i = 0; i < profile->weights->len; i++) {
        uint64_t weight = weights_at(profile->weights, i);
        if (weight > 0)
            attributions_add(attributions, profile->recording->stacks->pdata[i], weight);
    }
    attributions_add_all(attributions, profile->passing_attributions);
    GArray *sums = attributions_sum(attributions, fields);
    attributions_free(attributions);
    return sums;
}

struct visiting {
    stack_taker *take;
    void *state;
};

static void visit_sample(void *state, const struct sample_event *sample)
{
    const struct visiting *visiting = state;
    if (sample->state == SAMPLE_CPU && sample->weight_ns > 0)
        visiting->take(visiting->state, sample->stack, sample->weight_ns);
}

bool profile_visit(const struct profile_source *source, stack_taker *take, void *state,
                   GError **error)
{
    const struct profile *profile = source->profile;
    struct visitor visitor = {&(struct visiting){take, state}, .sample = visit_sample,
                              .takes_passing_stacks = true};
    if (profile->passing_count > 0)
        return recording_read(source->recording, source->filter, &visitor, error);
    for (guint i = 0; i < profile->weights->len; i++) {
        if (weights_at(profile->weights, i) > 0)
            take(state, profile->recording->stacks->pdata[i], weights_at(profile->weights, i));
    }
    return true;
}
