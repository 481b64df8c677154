/* The lines and functions of a profile by weight. */
#pragma once

#include "tool/analysis/call_tree.h"

/* The weight of the stacks whose innermost frame is on one line of one function. */
struct line_weight {
    const struct function *function;
    const char *file; /* NULL for the function's code that has no line information */
    uint32_t line;
    uint64_t self;
};

/* An array of struct line_weight, heaviest first. */
GArray *profile_rank_lines(const struct profile *profile);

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
 * nothing itself, and one function that it calls has next to the same total. The user's
 * last function before a library stays. */
void functions_drop_links(GArray *weights, const struct call_tree *tree);

/* A function with the library code that was inlined into it, which has no row of its own. */
struct own_weight {
    const struct function *function;
    uint64_t own;
    uint64_t total;
    struct attribution part; /* of `own`, as in struct attribution_sum */
    uint64_t part_weight;
};

/* An array of struct own_weight, heaviest first. By self, it has only those with time of their own.
 * `drops_links` is as functions_drop_links(). */
GArray *functions_rank_own(const struct call_tree *tree, enum function_order order,
                           bool drops_links);
