/* The parts of slow and of typical instances, merged by kind and by the path to them. */
#pragma once

#include "tool/analysis/why/finding.h"

struct weight {
    double slow_ns;
    double typical_ns;
    double certain_ns; /* of slow_ns, which no luck in sampling can explain */
    double slow_parts;
    double unbiased_parts; /* of slow_parts, by their instances' unbiased_share */
    double typical_parts;
    double sampled_ns; /* of slow_ns, in waits that were not timed */
    double warm_up_ns; /* of slow_ns, in the first instance of all */
    double squares;    /* the sum of each slow part's length times its share of slow_ns */
};

/* CPU time is merged by function. Waits are merged by line, and parked time by zone. */
struct node {
    struct node *parent;
    const void *key;
    uint32_t line;
    uint32_t depth; /* frames from the root */
    struct node *first_child;
    struct node *next_sibling;

    struct weight weight; /* its descendants' included */
    uint64_t slow_instances;
    const struct why_instance *last_instance;
    guint cause; /* from 1, if the time here and below is one cause's */
};

struct tree {
    struct node roots[WHY_KIND_COUNT];
    GHashTable *nodes;
};

struct tree *tree_new(void);
void tree_free(struct tree *tree);

/* The parts of one instance must come together. */
void tree_add(struct tree *tree, const struct why_part *part, struct weight weight);

/* The part's node. */
struct node *tree_find(struct tree *tree, const struct why_part *part);

/* Descends for as long as one child has most of the node's extra time. */
struct node *node_focus(struct node *node);

/* Whether unrelated threads pass through it, on their way to the program's own code. Not for
 * WHY_PARKED, like the next. */
bool node_is_entry(const struct node *node);

/* Descends further than that: into a child that has half of its parent's, down to a third of all.
 */
struct node *node_descend(struct node *node);

/* Whether `node` is `ancestor` or below it. */
bool node_is_under(const struct node *node, const struct node *ancestor);

/* The part's stack, without the frames below `node`. */
const struct stack *node_stack(const struct node *node, const struct why_part *part);

static inline double weight_extra_ns(struct weight weight)
{
    return weight.slow_ns - weight.typical_ns;
}

/* a + factor * b */
static inline struct weight weight_add(struct weight a, double factor, struct weight b)
{
    return (struct weight){a.slow_ns + factor * b.slow_ns,
                           a.typical_ns + factor * b.typical_ns,
                           a.certain_ns + factor * b.certain_ns,
                           a.slow_parts + factor * b.slow_parts,
                           a.unbiased_parts + factor * b.unbiased_parts,
                           a.typical_parts + factor * b.typical_parts,
                           a.sampled_ns + factor * b.sampled_ns,
                           a.warm_up_ns + factor * b.warm_up_ns,
                           a.squares + factor * b.squares};
}
