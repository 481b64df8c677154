/* Searches the merged call tree for candidates, and describes each as a cause: where it is, what
 * it waited for, and how often it was seen. Each part counts for at most one cause. */
#include "tool/analysis/why/causes.h"

#include "tool/analysis/frames.h"
#include "tool/analysis/tally.h"
#include "tool/analysis/why/finding.h"
#include "tool/analysis/why/shown.h"
#include "tool/analysis/why/tree.h"
#include "tool/analysis/why/waits.h"

#include <glib.h>
#include <string.h>

/* The slowest instances of anything are slower everywhere: a busy sibling core or a cold cache
 * stretches all code alike. So code is blamed only if its share of the samples grew, or if it took
 * several times as long and the samples prove it. */

static const double MIN_SHARE = 0.05;       /* of the extra time */
static const double MIN_USUAL_SHARE = 0.15; /* the same, for code that typical instances run too */
static const double MIN_RATIO = 1.5;        /* of the slow time in a place to the typical */
static const double STRETCH_RATIO = 3;      /* more than the machine's noise stretches anything */
static const double NEW_CODE_RATIO = 20;
static const double MIN_SAMPLES = 2;
static const double SURPLUS_DEVIATIONS = 3.1; /* as CHANCE_LIMIT */
static const double MIN_SHARE_SAMPLES = 3;    /* among many stacks, two can coincide by chance */
static const double MIN_RUNNING_SHARE = 0.2;  /* of the extra time, for MIN_SHARE to apply to */
static const double MIN_GROWTH_SHARE = 0.5; /* of the CPU time, for lone samples to be its growth */
static const double FOCUSED_SHARE = 0.1;    /* of a cause's time; a stray sample is not enough */
static const double AFFECTED_SHARE = 0.1;   /* of an instance's own extra time */
static const uint64_t RECURRING = 5;        /* instances */

struct search {
    const struct why_context *analysis;
    GArray *candidates;
    enum why_kind kind;
    struct weight all; /* of this kind */
    double least_ns;   /* of extra time, for a cause to be listed */
    bool has_cpu_grown;
};

static struct weight weight_of(const struct why_part *part, guint group_size)
{
    double mean_ns = part_weight_ns(part) / group_size;
    double parts = 1 / (1.0 + part->other_instances);
    if (!part->instance->is_slow)
        return (struct weight){.typical_ns = mean_ns, .typical_parts = parts};
    double certain_ns = (double)part->time_ns * part->instance->certain_share / group_size;
    return (struct weight){.slow_ns = mean_ns,
                           .certain_ns = certain_ns,
                           .slow_parts = parts,
                           .unbiased_parts = parts * part->instance->unbiased_share,
                           .sampled_ns = part->source == SOURCE_WAIT_SAMPLE ? mean_ns : 0,
                           .warm_up_ns = part->instance->is_warm_up ? mean_ns : 0,
                           .squares = mean_ns * (double)part->time_ns};
}

static bool is_warm_up(struct weight weight)
{
    return weight.warm_up_ns > 0.9 * weight.slow_ns;
}

static bool is_wait(enum why_kind kind)
{
    return kind == WHY_LOCK || kind == WHY_IO || kind == WHY_SLEEP || kind == WHY_PARKED ||
           kind == WHY_OTHER;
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

/* Whether there are more samples than all instances would have had, had each been typical. Then
 * they are not just those that a tick both sampled and preempted. */
static bool has_surplus_samples(const struct why_context *analysis)
{
    const struct why_finding *finding = analysis->finding;
    double samples = (double)finding->slow.cpu_samples;
    double period_ns = analysis->slow_cpu.sampled_ns / MAX(samples, 1);
    double expected = (double)finding->count * typical_room_ns(analysis) / MAX(period_ns, 1);
    double others = (double)finding->typical.cpu_samples;
    return samples + others - expected > SURPLUS_DEVIATIONS * sqrt(MAX(expected, 1));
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
           (analysis->runnable_ns < count * (slow_ns / 2 + finding->slow.kind_ns[WHY_RUNNABLE]) ||
            has_surplus_samples(analysis));
}

static bool has_share_grown(struct weight all, struct weight weight)
{
    double hits = weight.unbiased_parts;
    return hits >= MIN_SHARE_SAMPLES &&
           chance_of_hits(hits, hits + weight.typical_parts,
                          all.unbiased_parts / (all.unbiased_parts + all.typical_parts)) <
               CHANCE_LIMIT / 10;
}

static bool stands_out_on_cpu(const struct search *search, struct weight weight, uint64_t instances)
{
    const struct why_finding *finding = search->analysis->finding;
    bool is_usual = weight.slow_ns < NEW_CODE_RATIO * weight.typical_ns;
    /* Shares of one sample, in instances that overlap, need not add up exactly. */
    if (weight.slow_parts < MIN_SAMPLES - 0.01 ||
        (is_usual && weight_extra_ns(weight) < MIN_USUAL_SHARE * finding->extra_ns))
        return false;
    double certain_each_ns =
        weight.certain_ns * finding->slow.instances->len / (double)MAX(instances, 1);
    bool is_certain = weight.certain_ns >= weight.slow_ns / 3;
    if (is_certain && certain_each_ns >= STRETCH_RATIO * finding->typical.mean_ns)
        return true;
    /* Lone samples in preempted instances must not ride on the growth that other code caused. */
    if (!is_certain && weight_extra_ns(weight) < MIN_SHARE * finding->extra_ns)
        return false;
    bool is_growth = is_certain || weight.slow_ns >= MIN_GROWTH_SHARE * search->all.slow_ns;
    return (search->has_cpu_grown && is_growth) || has_share_grown(search->all, weight);
}

/* `weight` is the node's, or what is left of that. */
static bool stands_out(const struct search *search, const struct node *node, struct weight weight)
{
    const struct why_finding *finding = search->analysis->finding;
    bool is_incidental = is_warm_up(weight) || search->kind == WHY_RUNNABLE;
    double least_ns = is_incidental ? MIN_SHARE * finding->extra_ns : search->least_ns;
    if (weight_extra_ns(weight) < MAX(least_ns, 1))
        return false;
    if (is_wait(search->kind))
        return wait_stands_out(finding, search->kind, weight, node->slow_instances);
    return weight.slow_ns >= MIN_RATIO * weight.typical_ns &&
           (search->kind != WHY_CPU || stands_out_on_cpu(search, weight, node->slow_instances));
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
        if (stands_out(search, child, child->weight) &&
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
    if (left.slow_ns < search->least_ns)
        return left;
    if (!is_one_cause(search, node) || !stands_out(search, node, left)) {
        for (struct node *child = node->first_child; child; child = child->next_sibling)
            left = weight_add(left, -1, weight_add(child->weight, -1, search_node(search, child)));
    }
    if (!stands_out(search, node, left))
        return left;
    struct candidate candidate = {.kind = search->kind, .node = node, .weight = left};
    node->cause = g_array_append_val(search->candidates, candidate)->len;
    return (struct weight){0};
}

/* Neither a cold start nor a few long preemptions may push the other causes under the limit. */
static double least_extra_ns(const struct why_finding *finding)
{
    guint count = finding->slow.instances->len;
    double extra_ns = finding->extra_ns;
    const struct why_instance *first = count > 1 ? group_instance(&finding->slow, 0) : NULL;
    if (first && first->is_warm_up)
        extra_ns -= MAX((double)first->duration_ns - finding->typical.mean_ns, 0) / count;
    double queued_ns = finding->slow.kind_ns[WHY_RUNNABLE] - finding->typical.kind_ns[WHY_RUNNABLE];
    return MIN_SHARE * MAX(extra_ns - MAX(queued_ns, 0), MIN_RUNNING_SHARE * extra_ns);
}

GArray *candidates_find(const struct why_context *analysis, struct tree *tree)
{
    add_group(tree, &analysis->finding->slow);
    add_group(tree, &analysis->finding->typical);
    struct search search = {.analysis = analysis,
                            .candidates = g_array_new(false, false, sizeof(struct candidate)),
                            .least_ns = least_extra_ns(analysis->finding),
                            .has_cpu_grown = has_cpu_grown(analysis)};
    for (; search.kind < WHY_KIND_COUNT && analysis->finding->extra_ns > 0; search.kind++) {
        search.all = tree->roots[search.kind].weight;
        search_node(&search, &tree->roots[search.kind]);
    }
    return search.candidates;
}

/* Turning candidates into causes. */

struct description {
    struct recording *recording;
    double focused_ns; /* of the parts that --focus keeps */
    struct why_cause *cause;
    const struct node *node;
    const struct node *focus;
    const struct why_instance *last_instance;
    double last_ns;       /* of the cause in that instance */
    double last_proxy_ns; /* what those samples stand for in instances that have none */
    double affected;      /* instances */
    double affected_ns;   /* the extra time of the cause in those */
    struct tally stacks;  /* down to the focus; this and the next two have parts as examples */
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

/* Counts the last instance as affected, if the cause has a fair part of its extra time. */
static void close_instance(struct description *description, const struct why_finding *finding)
{
    if (!description->last_instance)
        return;
    double own_ns = (double)description->last_instance->duration_ns - finding->typical.mean_ns;
    double extra_ns = MIN(description->last_ns - description->cause->typical_ns, own_ns);
    if (extra_ns > 0 && extra_ns >= AFFECTED_SHARE * own_ns) {
        double instances = 1 + description->last_proxy_ns / description->last_ns;
        description->affected += instances;
        description->affected_ns += instances * extra_ns;
    }
    description->last_ns = description->last_proxy_ns = 0;
}

static void describe_part(struct description *description, const struct why_finding *finding,
                          const struct why_part *part, const struct node *node)
{
    struct why_cause *cause = description->cause;
    if (description->last_instance != part->instance) {
        close_instance(description, finding);
        cause->instances++;
    }
    description->last_instance = part->instance;
    description->last_ns += (double)part->time_ns;
    if (part->instance->certain_share == 0)
        description->last_proxy_ns += (double)part->proxy_ns;
    bool is_timed = part->source == SOURCE_TIMED_CALL || part->source == SOURCE_SWITCH;
    *(is_timed ? &cause->timed : &cause->samples) += 1;

    double time_ns = part_weight_ns(part);
    if (node_is_under(node, description->focus))
        tally_add(&description->stacks, node_stack(description->focus, part), part, time_ns);
    tally_add(&description->zones, part->zone, part, time_ns);
    tally_add(&description->objects, part->object, NULL, time_ns);
    if (part->kind == WHY_CPU)
        tally_add(&description->functions,
                  recording_show_innermost(description->recording, part->stack), part, time_ns);
    if (stack_may_be_in_focus(description->recording, part->stack))
        description->focused_ns += time_ns;
}

static const struct function *function_below(const struct stack *stack, uint32_t depth)
{
    const struct function *outermost = NULL;
    for (stack = stack_user_frame(stack); stack && stack->depth >= depth;
         stack = stack_user_caller(stack))
        outermost =
            stack->frame->function->kind == FUNCTION_NATIVE && stack->frame->function->is_named
                ? stack->frame->function
                : outermost;
    return outermost;
}

static void size_cause(struct description *description, const struct why_finding *finding)
{
    struct why_cause *cause = description->cause;
    guint slow_count = finding->slow.instances->len;
    close_instance(description, finding);
    double count = description->affected > 0 ? description->affected : (double)cause->instances;
    cause->affected = (uint64_t)CLAMP(round(count), 1, slow_count);
    cause->each_ns = description->affected > 0 && cause->affected < slow_count
                         ? description->affected_ns / description->affected
                         : cause->extra_ns * slow_count / (double)cause->affected;
}

static void description_finish(struct description *description)
{
    struct why_cause *cause = description->cause;
    const struct tally_entry *most = &description->stacks.most;
    if (most->example)
        cause->place = place_of(most->example, most->key);
    if (cause->place.kind == WHY_CPU && description->node->parent)
        cause->entry = function_below(cause->place.stack, description->node->depth);
    cause->is_in_focus = description->focused_ns >= FOCUSED_SHARE * description->zones.total_ns;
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

static void describe_instance(const struct why_finding *finding,
                              const struct why_instance *instance, struct tree *tree,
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
            describe_part(description, finding, part, node);
    }
}

/* A worker of Tokio's takes turns at the event loop, and parks while another has it. */
static bool is_idle(const struct why_finding *finding, const struct candidate *candidate)
{
    if (finding->subject != SUBJECT_LOOP || candidate->kind != WHY_OTHER)
        return false;
    for (const struct node *node = node_focus(candidate->node); node->parent; node = node->parent) {
        const char *name = ((const struct function *)node->key)->name;
        if (strstr(name, "park_condvar") || strstr(name, "multi_thread::park::"))
            return true;
    }
    return false;
}

static int compare_candidates(const void *left, const void *right)
{
    const struct candidate *a = left;
    const struct candidate *b = right;
    double a_ns = weight_extra_ns(a->weight);
    double b_ns = weight_extra_ns(b->weight);
    return (int)a->standing - (int)b->standing ?: (a_ns < b_ns) - (a_ns > b_ns);
}

/* By total extra time, except that a cold start yields to a cause that keeps coming back. */
static void rank_candidates(const struct why_finding *finding, GArray *candidates)
{
    bool has_recurring = false;
    for (guint i = 0; i < candidates->len; i++) {
        const struct candidate *candidate = &g_array_index(candidates, struct candidate, i);
        has_recurring |= candidate->kind != WHY_RUNNABLE && !is_warm_up(candidate->weight) &&
                         candidate->node->slow_instances >= RECURRING;
    }
    for (guint i = 0; i < candidates->len; i++) {
        struct candidate *candidate = &g_array_index(candidates, struct candidate, i);
        if (is_idle(finding, candidate))
            candidate->standing = STANDING_IDLE;
        else if (has_recurring && is_warm_up(candidate->weight))
            candidate->standing = STANDING_WARM_UP;
    }
    g_array_sort(candidates, compare_candidates);
}

/* Slow instances may skip what typical ones do, and a typical wait may go unsampled. The causes
 * then come to more than the extra time, and are scaled to fit it. */
static double scale_to_fit(const GArray *candidates, double extra_ns)
{
    double total_ns = 0;
    for (guint i = 0; i < candidates->len; i++)
        total_ns += weight_extra_ns(g_array_index(candidates, struct candidate, i).weight);
    return total_ns > extra_ns ? extra_ns / total_ns : 1;
}

void causes_find(const struct why_context *analysis)
{
    struct why_finding *finding = analysis->finding;
    struct tree *tree = tree_new();
    g_autoptr(GArray) candidates = candidates_find(analysis, tree);
    rank_candidates(finding, candidates);
    double scale = scale_to_fit(candidates, finding->extra_ns);
    g_array_set_size(finding->causes, candidates->len);

    g_autofree struct description *descriptions = g_new0(struct description, candidates->len);
    finding->unexplained_ns = finding->extra_ns;
    for (guint i = 0; i < candidates->len; i++) {
        const struct candidate *candidate = &g_array_index(candidates, struct candidate, i);
        struct why_cause *cause = &g_array_index(finding->causes, struct why_cause, i);
        *cause = (struct why_cause){.place.kind = candidate->kind,
                                    .extra_ns = floor(scale * weight_extra_ns(candidate->weight)),
                                    .is_usual =
                                        is_wait(candidate->kind) &&
                                        wait_is_usual(finding, candidate->kind, candidate->weight),
                                    .is_warm_up = is_warm_up(candidate->weight),
                                    .is_idle = candidate->standing == STANDING_IDLE,
                                    .slow_ns = candidate->weight.slow_ns,
                                    .typical_ns = MAX(candidate->weight.typical_ns, 0)};
        finding->unexplained_ns = MAX(finding->unexplained_ns - cause->extra_ns, 0);
        candidate->node->cause = i + 1;
        descriptions[i] = (struct description){.recording = analysis->recording,
                                               .cause = cause,
                                               .node = candidate->node,
                                               .focus = node_focus(candidate->node)};
    }
    for (guint i = 0; i < finding->slow.instances->len; i++)
        describe_instance(finding, group_instance(&finding->slow, i), tree, descriptions);
    for (guint i = 0; i < finding->typical.instances->len; i++)
        describe_instance(finding, group_instance(&finding->typical, i), tree, descriptions);
    for (guint i = 0; i < candidates->len; i++) {
        size_cause(&descriptions[i], finding);
        description_finish(&descriptions[i]);
    }
    tree_free(tree);
}
