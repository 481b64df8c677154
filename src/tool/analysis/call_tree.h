/* Weights by stack, the call tree merged from them, and rankings of its functions and lines. */
#pragma once

#include "tool/recording/read/recording.h"

/* Weight by stack: what call trees and rankings of lines are made from.
 *
 * A weight is in whatever unit its owner adds, such as nanoseconds of CPU time. Adding takes the
 * same time however deep the stack is, unless it is a passing one. The tree has a gap for the
 * frames that were not kept, but rankings count them all.
 */

struct profile {
    const struct recording *recording;
    GArray *weights; /* uint64_t by stack index; stacks past its end have none */
    uint64_t total;

    /* Of the passing stacks. */
    uint64_t passing_count;
    GArray *gaps;           /* uint64_t by the index of the kept part plus 1, or 0 without one */
    GArray *passing_leaves; /* uint64_t by frame index */
    GArray *passing_functions;
    GHashTable *namesakes; /* the first function of each name */
};

struct profile *profile_new(const struct recording *recording);
void profile_free(struct profile *profile);
void profile_add(struct profile *profile, const struct stack *stack, uint64_t weight);

/* The weight of the stacks whose innermost frame is on one line of one function. */
struct line_weight {
    const struct function *function;
    const char *file; /* NULL for the function's code that has no line information */
    uint32_t line;
    uint64_t self;
};

/* An array of struct line_weight, heaviest first. */
GArray *profile_rank_lines(const struct profile *profile);

/* A profile merged by function: one node for each path of calls that has weight.
 *
 * Nodes are stored in the order in which a tree is printed: a node, then the subtrees of its
 * children, heaviest first. So a subtree is a range of indexes, and no walk needs recursion:
 *
 *     for (uint32_t child = node + 1; child < nodes[node].end; child = nodes[child].end)
 *
 * Inlined functions have nodes. The labels of zones do not.
 */

/* The function of a leaf that stands for paths too light to keep. It is not the recording's. */
extern const struct function CALL_GAP;

struct call_node {
    const struct function *function; /* NULL for the root, which is node 0 */
    uint32_t parent;
    uint32_t depth; /* 0 for the root */
    uint32_t end;   /* one past its last descendant */
    uint64_t self;  /* the weight of the paths that end here */
    uint64_t total;
};

struct call_tree {
    const struct recording *recording;
    const struct profile *profile; /* borrowed; NULL in a tree of callers, which has no ranking */
    struct call_node *nodes;
    uint32_t node_count;
};

struct call_tree *call_tree_new(const struct profile *profile);

struct callers_question {
    struct recording *recording;
    const struct filter *filter;
    const struct profile *profile; /* of the CPU samples that pass the filter */
    const char *name;
    uint32_t room; /* in nodes */
};

/* The tree upside down: under the root are the functions called `name`, under them their callers,
 * and so on. Only the outermost call of a recursion counts, so no weight appears twice. It reads
 * the recording again if the profile lacks frames, and returns NULL if that fails. */
struct call_tree *call_tree_of_callers(const struct callers_question *question, GError **error);

/* The weight of its gaps. */
uint64_t call_tree_left_out(const struct call_tree *tree);

void call_tree_free(struct call_tree *tree);

/* The functions of a call tree, each with its weight. */

struct function_weight {
    const struct function *function;
    uint64_t self;  /* while it was the innermost */
    uint64_t total; /* while it was on the stack, however many times */
};

enum function_order {
    FUNCTIONS_BY_SELF,
    FUNCTIONS_BY_TOTAL
};

/* An array of struct function_weight, heaviest first. */
GArray *functions_rank(const struct call_tree *tree, enum function_order order);

/* The same in no order, with one for all functions of a name. */
GArray *functions_weigh_by_name(const struct call_tree *tree);

/* Removes from a ranking each function that is only a step on the way to another: it does next to
 * nothing itself, and one function that it calls has next to the same total. */
void functions_drop_links(GArray *weights, const struct call_tree *tree);

/* The full name of the function that a user means: the one called exactly that, or that but for
 * case and a C++ parameter list, or else the only one that contains it. An error lists candidates.
 */
const char *functions_find_name(const struct call_tree *tree, const char *typed, GError **error);
