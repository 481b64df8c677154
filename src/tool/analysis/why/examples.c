#include "tool/analysis/why/examples.h"

double example_misfit(const struct why_instance *instance, const struct why_cause *cause)
{
    double time_ns = 0;
    for (size_t i = 0; i < instance->part_count; i++)
        time_ns += instance->parts[i].cause == cause ? (double)instance->parts[i].time_ns : 0;
    return fabs(time_ns - (cause->each_ns + cause->typical_ns));
}

struct why_example example_of_part(const struct why_part *part)
{
    const struct why_instance *instance = part->instance;
    struct why_example example = {instance, part->carrier ?: instance->thread, part->start_ns,
                                  .to_ns = part->end_ns};
    if (part->source == SOURCE_CPU_SAMPLE) {
        for (size_t i = 0; i < instance->part_count; i++) {
            const struct why_part *other = &instance->parts[i];
            if (other->cause != part->cause)
                continue;
            example.from_ns = MIN(example.from_ns, other->start_ns - other->time_ns);
            example.to_ns = MAX(example.to_ns, other->end_ns);
        }
        example.from_ns = MAX(example.from_ns, instance->start_ns);
    }
    example.root_from_ns = example.from_ns;
    example.root_to_ns = example.to_ns;
    return example;
}

/* Its longest stretch at the cause. A cause that no record shows has the whole instance. */
static struct why_example example_in(const struct why_instance *instance,
                                     const struct why_cause *cause)
{
    int64_t end_ns = instance->start_ns + instance->duration_ns;
    if (cause->is_unseen)
        return (struct why_example){instance, instance->thread,   instance->start_ns,
                                    end_ns,   instance->start_ns, end_ns};
    const struct why_part *longest = NULL;
    for (size_t i = 0; i < instance->part_count; i++) {
        const struct why_part *part = &instance->parts[i];
        if (part->cause == cause && (!longest || part->time_ns > longest->time_ns))
            longest = part;
    }
    return longest ? example_of_part(longest) : (struct why_example){0};
}

static bool is_at_place(const struct interval *interval, const struct why_place *place)
{
    const struct stack *stack = interval->stack;
    while (place->stack && stack && stack->frame->function != place->stack->frame->function)
        stack = stack->caller;
    return interval->kind == place->kind && (stack || !place->stack);
}

/* Narrows the root's stretch to when it was seen at its place. Returns false if it never was. */
static bool narrow_to_root(struct why_example *example, const struct why_hop *root,
                           const struct intervals *intervals)
{
    int64_t from_ns = INT64_MAX;
    int64_t to_ns = INT64_MIN;
    struct interval_range ranges[] = {
        intervals_waits(intervals, root->thread, example->from_ns, example->to_ns),
        intervals_cpu(intervals, root->thread, example->from_ns, example->to_ns)};
    for (size_t i = 0; i < G_N_ELEMENTS(ranges); i++) {
        INTERVALS_EACH(interval, ranges[i]) {
            if (!is_at_place(interval, &root->place))
                continue;
            from_ns = MIN(from_ns, interval->start_ns - interval->weight_ns);
            to_ns = MAX(to_ns, interval->end_ns);
        }
    }
    example->root_from_ns = MAX(from_ns, example->from_ns);
    example->root_to_ns = MIN(to_ns, example->to_ns);
    return from_ns <= to_ns;
}

/* With a `root`, only an instance during which that was seen will do. */
static struct why_example best_example(const struct why_finding *finding,
                                       const struct why_cause *cause, const struct why_hop *root,
                                       const struct intervals *intervals)
{
    struct why_example best = {0};
    double least = INFINITY;
    for (guint i = 0; i < finding->slow.instances->len; i++) {
        const struct why_instance *instance = group_instance(&finding->slow, i);
        double misfit = cause->is_unseen
                            ? fabs((double)instance->duration_ns - finding->slow.mean_ns)
                            : example_misfit(instance, cause);
        if (misfit >= least)
            continue;
        struct why_example example = example_in(instance, cause);
        if (example.instance && (!root || narrow_to_root(&example, root, intervals))) {
            best = example;
            least = misfit;
        }
    }
    return best;
}

void examples_choose(struct why_finding *finding)
{
    for (guint i = 0; i < finding->causes->len; i++) {
        struct why_cause *cause = &g_array_index(finding->causes, struct why_cause, i);
        cause->example = best_example(finding, cause, NULL, NULL);
    }
}

void example_find_meanwhile(struct why_chain *chain, const struct why_finding *finding,
                            const struct why_cause *cause, const struct intervals *intervals)
{
    chain->example = best_example(finding, cause, chain_root(chain), intervals);
}
