#include "tool/analysis/why/causes.h"

#include "tool/analysis/why/candidates.h"
#include "tool/analysis/why/places.h"
#include "tool/analysis/why/tally.h"

struct description {
    struct why_cause *cause;
    const struct node *node;
    const struct node *focus;
    const struct why_instance *last_instance;
    struct tally stacks; /* down to the focus; this and the next two have parts as examples */
    struct tally zones;
    struct tally functions;
    struct tally objects;
};

static const struct stack *innermost_function(const struct stack *stack)
{
    while (stack->caller && stack->frame->site)
        stack = stack->caller;
    return stack;
}

static void describe_part(struct description *description, const struct why_part *part,
                          const struct node *node)
{
    struct why_cause *cause = description->cause;
    cause->instances += description->last_instance != part->instance;
    description->last_instance = part->instance;
    bool is_timed = part->source == SOURCE_TIMED_CALL || part->source == SOURCE_SWITCH;
    *(is_timed ? &cause->timed : &cause->samples) += 1;

    double time_ns = part_weight_ns(part);
    if (node_is_under(node, description->focus))
        tally_add(&description->stacks, node_stack(description->focus, part), part, time_ns);
    tally_add(&description->zones, part->zone, part, time_ns);
    tally_add(&description->objects, part->object, NULL, time_ns);
    if (part->kind == WHY_CPU)
        tally_add(&description->functions, innermost_function(part->stack)->frame->function, part,
                  time_ns);
}

static const struct function *function_below(const struct stack *stack, uint32_t depth)
{
    const struct function *outermost = NULL;
    for (; stack && stack->depth >= depth; stack = stack->caller)
        outermost = stack->frame->site ? outermost : stack->frame->function;
    return outermost;
}

static void description_finish(struct description *description)
{
    struct why_cause *cause = description->cause;
    const struct tally_entry *most = &description->stacks.most;
    if (most->example)
        cause->place = place_of(most->example, most->key);
    if (cause->place.kind == WHY_CPU && description->node->parent)
        cause->entry = function_below(cause->place.stack, description->node->depth);
    cause->place.zone = description->zones.most.key;
    cause->object = description->objects.most.key;

    struct tally *functions = &description->functions;
    for (int i = 0; i < WHY_HOTTEST && functions->most.example; i++) {
        const struct why_part *part = functions->most.example;
        cause->hottest[i] =
            (struct why_share){place_of(part, innermost_function(part->stack)),
                               cause->slow_ns * functions->most.time_ns / functions->total_ns};
        tally_drop_most(functions);
    }
    tally_clear(&description->stacks);
    tally_clear(&description->zones);
    tally_clear(&description->functions);
    tally_clear(&description->objects);
}

static void describe_instance(const struct why_instance *instance, struct tree *tree,
                              struct description *descriptions, struct holders *holders)
{
    for (uint32_t i = 0; i < instance->part_count; i++) {
        const struct why_part *part = &instance->parts[i];
        const struct node *node = part->time_ns > 0 ? tree_find(tree, part) : NULL;
        const struct node *owner = node;
        while (owner && owner->cause == 0)
            owner = owner->parent;
        if (!owner)
            continue;
        struct description *description = &descriptions[owner->cause - 1];
        describe_part(description, part, node);
        holders_add_wait(holders, part, &description->cause->holder);
    }
}

static int compare_candidates(const void *left, const void *right)
{
    double a_ns = weight_extra_ns(((const struct candidate *)left)->weight);
    double b_ns = weight_extra_ns(((const struct candidate *)right)->weight);
    return (a_ns < b_ns) - (a_ns > b_ns);
}

void causes_find(const struct why_context *inquiry, struct holders *holders)
{
    struct why_finding *finding = inquiry->finding;
    struct tree *tree = tree_new();
    g_autoptr(GArray) candidates = candidates_find(inquiry, tree);
    g_array_sort(candidates, compare_candidates);
    g_array_set_size(finding->causes, candidates->len);

    g_autofree struct description *descriptions = g_new0(struct description, candidates->len);
    finding->unexplained_ns = finding->extra_ns;
    for (guint i = 0; i < candidates->len; i++) {
        const struct candidate *candidate = &g_array_index(candidates, struct candidate, i);
        struct why_cause *cause = &g_array_index(finding->causes, struct why_cause, i);
        *cause = (struct why_cause){.place.kind = candidate->kind,
                                    .extra_ns = weight_extra_ns(candidate->weight),
                                    .slow_ns = candidate->weight.slow_ns,
                                    .typical_ns = MAX(candidate->weight.typical_ns, 0)};
        finding->unexplained_ns = MAX(finding->unexplained_ns - cause->extra_ns, 0);
        candidate->node->cause = i + 1;
        descriptions[i] = (struct description){
            .cause = cause, .node = candidate->node, .focus = node_focus(candidate->node)};
    }
    for (guint i = 0; i < finding->slow.instances->len; i++)
        describe_instance(group_instance(&finding->slow, i), tree, descriptions, holders);
    for (guint i = 0; i < candidates->len; i++)
        description_finish(&descriptions[i]);
    tree_free(tree);
}
