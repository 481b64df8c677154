/* Searches the merged call tree for candidates, and describes each as a cause: where it is, what
 * it waited for, and how often it was seen. Each part counts for at most one cause. */
#include "tool/analysis/why/causes.h"

#include "tool/analysis/tally.h"
#include "tool/analysis/why/finding.h"
#include "tool/analysis/why/tree.h"

#include <glib.h>

/* The slowest instances of anything are slower everywhere: a busy sibling core or a cold cache
 * stretches all code alike. So code is blamed only if its share of the samples grew, or if it took
 * several times as long and the samples prove it. */

static const double MIN_SHARE = 0.05;       /* of the extra time */
static const double MIN_USUAL_SHARE = 0.15; /* the same, for code that typical instances run too */
static const double MIN_RATIO = 1.5;        /* of the slow time in a place to the typical */
static const double STRETCH_RATIO = 3;      /* more than the machine's noise stretches anything */
static const double NEW_CODE_RATIO = 20;
static const double MIN_SAMPLES = 2;
static const double MIN_SHARE_SAMPLES = 3; /* among many stacks, two can coincide by chance */

struct search {
    const struct why_context *analysis;
    GArray *candidates;
    enum why_kind kind;
    struct weight all; /* of this kind */
    bool has_cpu_grown;
};

static struct weight weight_of(const struct why_part *part, guint group_size)
{
    double mean_ns = part_weight_ns(part) / group_size;
    if (!part->instance->is_slow)
        return (struct weight){.typical_ns = mean_ns, .typical_parts = 1};
    double certain_ns = (double)part->time_ns * part->instance->certain_share / group_size;
    return (struct weight){.slow_ns = mean_ns,
                           .certain_ns = certain_ns,
                           .slow_parts = 1,
                           .unbiased_parts = part->instance->unbiased_share};
}

static void add_group(struct tree *tree, const struct why_group *group)
{
    guint count = group->instances->len;
    for (guint i = 0; i < count; i++) {
        const struct why_instance *instance = group_instance(group, i);
        for (uint32_t at = 0; at < instance->part_count; at++) {
            const struct why_part *part = &instance->parts[at];
            if (part->time_ns > 0)
                tree_add(tree, part, weight_of(part, count));
        }
    }
}

/* Whether the slow instances surely ran for several times as long as typical ones can have. */
static bool has_cpu_grown(const struct why_context *analysis)
{
    const struct why_finding *finding = analysis->finding;
    const struct cpu_evidence *slow = &analysis->slow_cpu;
    double count = finding->slow.instances->len;
    double slow_ns = finding->slow.kind_ns[WHY_CPU];
    double typical_ns = typical_room_ns(analysis);
    if (finding->typical.cpu_samples >= 100)
        typical_ns = finding->typical.kind_ns[WHY_CPU];
    if (slow_ns < STRETCH_RATIO * typical_ns)
        return false;
    if (slow->certain_ns / count >= MAX(MIN_RATIO * typical_ns, slow_ns / 3))
        return true;
    /* Instances shorter than the period: having a sample must not be what made them slow, and no
     * preemption that was placed a little off can account for their time. */
    return finding->slow.cpu_samples >= 5 && slow->sampled_ns <= 2 * slow->room_ns &&
           analysis->runnable_ns < count * (slow_ns / 2 + finding->slow.kind_ns[WHY_RUNNABLE]);
}

static bool has_share_grown(struct weight all, struct weight weight)
{
    double hits = weight.unbiased_parts;
    return hits >= MIN_SHARE_SAMPLES &&
           chance_of_hits(hits, hits + weight.typical_parts,
                          all.unbiased_parts / (all.unbiased_parts + all.typical_parts)) <
               CHANCE_LIMIT / 10;
}

static bool stands_out_on_cpu(const struct search *search, struct weight weight)
{
    const struct why_finding *finding = search->analysis->finding;
    bool is_usual = weight.slow_ns < NEW_CODE_RATIO * weight.typical_ns;
    if (weight.slow_parts < MIN_SAMPLES ||
        (is_usual && weight_extra_ns(weight) < MIN_USUAL_SHARE * finding->extra_ns))
        return false;
    bool outlasts_typical =
        weight.certain_ns >= MAX(STRETCH_RATIO * finding->typical.mean_ns, weight.slow_ns / 3);
    return search->has_cpu_grown || outlasts_typical || has_share_grown(search->all, weight);
}

static bool stands_out(const struct search *search, struct weight weight)
{
    double extra_ns = search->analysis->finding->extra_ns;
    double ratio = search->kind == WHY_SLEEP ? STRETCH_RATIO : MIN_RATIO;
    if (weight_extra_ns(weight) < MAX(MIN_SHARE * extra_ns, 1) ||
        weight.slow_ns < ratio * weight.typical_ns)
        return false;
    return search->kind != WHY_CPU || stands_out_on_cpu(search, weight);
}

/* Code that only slow instances run is one cause, whatever it calls, unless some of them spend long
 * in a callee that others never enter. */
static bool is_one_cause(const struct search *search, struct node *node)
{
    if (search->kind != WHY_CPU || node->weight.slow_ns < NEW_CODE_RATIO * node->weight.typical_ns)
        return false;
    if (2 * node_focus(node)->weight.typical_ns < node->weight.typical_ns)
        return false; /* it looks new only because a long callee is new */
    for (const struct node *child = node_focus(node)->first_child; child;
         child = child->next_sibling) {
        if (stands_out(search, child->weight) &&
            3 * child->slow_instances <= 2 * node->slow_instances &&
            child->weight.slow_parts >= 3.0 * (double)child->slow_instances)
            return false;
    }
    return true;
}

/* Returns the weight under the node that no candidate has taken. */
static struct weight search_node(struct search *search, struct node *node)
{
    struct weight left = node->weight;
    if (left.slow_ns < MIN_SHARE * search->analysis->finding->extra_ns)
        return left;
    if (!is_one_cause(search, node) || !stands_out(search, left)) {
        for (struct node *child = node->first_child; child; child = child->next_sibling)
            left = weight_add(left, -1, weight_add(child->weight, -1, search_node(search, child)));
    }
    if (!stands_out(search, left))
        return left;
    struct candidate candidate = {search->kind, node, left};
    node->cause = g_array_append_val(search->candidates, candidate)->len;
    return (struct weight){0};
}

GArray *candidates_find(const struct why_context *analysis, struct tree *tree)
{
    add_group(tree, &analysis->finding->slow);
    add_group(tree, &analysis->finding->typical);
    struct search search = {.analysis = analysis,
                            .candidates = g_array_new(false, false, sizeof(struct candidate)),
                            .has_cpu_grown = has_cpu_grown(analysis)};
    for (; search.kind < WHY_KIND_COUNT && analysis->finding->extra_ns > 0; search.kind++) {
        search.all = tree->roots[search.kind].weight;
        search_node(&search, &tree->roots[search.kind]);
    }
    return search.candidates;
}

/* Turning candidates into causes. */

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
                              struct description *descriptions)
{
    for (uint32_t i = 0; i < instance->part_count; i++) {
        struct why_part *part = &instance->parts[i];
        const struct node *node = part->time_ns > 0 ? tree_find(tree, part) : NULL;
        const struct node *owner = node;
        while (owner && owner->cause == 0)
            owner = owner->parent;
        if (!owner)
            continue;
        struct description *description = &descriptions[owner->cause - 1];
        part->cause = description->cause;
        if (instance->is_slow)
            describe_part(description, part, node);
    }
}

static int compare_candidates(const void *left, const void *right)
{
    double a_ns = weight_extra_ns(((const struct candidate *)left)->weight);
    double b_ns = weight_extra_ns(((const struct candidate *)right)->weight);
    return (a_ns < b_ns) - (a_ns > b_ns);
}

void causes_find(const struct why_context *analysis)
{
    struct why_finding *finding = analysis->finding;
    struct tree *tree = tree_new();
    g_autoptr(GArray) candidates = candidates_find(analysis, tree);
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
        describe_instance(group_instance(&finding->slow, i), tree, descriptions);
    for (guint i = 0; i < finding->typical.instances->len; i++)
        describe_instance(group_instance(&finding->typical, i), tree, descriptions);
    for (guint i = 0; i < candidates->len; i++)
        description_finish(&descriptions[i]);
    tree_free(tree);
}
