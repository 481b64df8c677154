/* The slowest instances of anything are slower everywhere: a busy sibling core or a cold cache
 * stretches all code alike. So code is blamed only if its share of the samples grew, or if it took
 * several times as long and the samples prove it. */
#include "tool/analysis/why/candidates.h"

#include "tool/analysis/why/chance.h"

static const double MIN_SHARE = 0.05;       /* of the extra time */
static const double MIN_USUAL_SHARE = 0.15; /* the same, for code that typical instances run too */
static const double MIN_RATIO = 1.5;        /* of the slow time in a place to the typical */
static const double STRETCH_RATIO = 3;      /* more than the machine's noise stretches anything */
static const double NEW_CODE_RATIO = 20;
static const double MIN_SAMPLES = 2;
static const double MIN_SHARE_SAMPLES = 3; /* two can meet by luck in one of very many places */

struct search {
    const struct why_context *inquiry;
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
                           .telling_parts = part->instance->telling_share};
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
static bool has_cpu_grown(const struct why_context *inquiry)
{
    const struct why_finding *finding = inquiry->finding;
    const struct cpu_evidence *slow = &inquiry->slow_cpu;
    double count = finding->slow.instances->len;
    double slow_ns = finding->slow.kind_ns[WHY_CPU];
    double typical_ns = typical_room_ns(inquiry);
    if (finding->typical.cpu_samples >= 100)
        typical_ns = finding->typical.kind_ns[WHY_CPU];
    if (slow_ns < STRETCH_RATIO * typical_ns)
        return false;
    if (slow->certain_ns / count >= MAX(MIN_RATIO * typical_ns, slow_ns / 3))
        return true;
    /* Instances shorter than the period: having a sample must not be what made them slow, and no
     * preemption that was placed a little off can account for their time. */
    return finding->slow.cpu_samples >= 5 && slow->sampled_ns <= 2 * slow->room_ns &&
           inquiry->runnable_ns < count * (slow_ns / 2 + finding->slow.kind_ns[WHY_RUNNABLE]);
}

static bool has_share_grown(struct weight all, struct weight weight)
{
    double hits = weight.telling_parts;
    return hits >= MIN_SHARE_SAMPLES &&
           chance_of_hits(hits, hits + weight.typical_parts,
                          all.telling_parts / (all.telling_parts + all.typical_parts)) <
               CHANCE_LIMIT / 10;
}

static bool stands_out_on_cpu(const struct search *search, struct weight weight)
{
    const struct why_finding *finding = search->inquiry->finding;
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
    double extra_ns = search->inquiry->finding->extra_ns;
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
        return false; /* it only looks new, beside a long callee that is */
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
    if (left.slow_ns < MIN_SHARE * search->inquiry->finding->extra_ns)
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

GArray *candidates_find(const struct why_context *inquiry, struct tree *tree)
{
    add_group(tree, &inquiry->finding->slow);
    add_group(tree, &inquiry->finding->typical);
    struct search search = {.inquiry = inquiry,
                            .candidates = g_array_new(false, false, sizeof(struct candidate)),
                            .has_cpu_grown = has_cpu_grown(inquiry)};
    for (; search.kind < WHY_KIND_COUNT && inquiry->finding->extra_ns > 0; search.kind++) {
        search.all = tree->roots[search.kind].weight;
        search_node(&search, &tree->roots[search.kind]);
    }
    return search.candidates;
}
