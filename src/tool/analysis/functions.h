/* The functions of a call tree, each with its weight. */
#pragma once

#include "tool/analysis/call_tree.h"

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

/* Removes from a ranking each function that is only a step on the way to another: it does next to
 * nothing itself, and one function that it calls has next to the same total. */
void functions_drop_links(GArray *weights, const struct call_tree *tree);

/* The full name of the function that a user means: the one called exactly that, or that but for
 * case and a C++ parameter list, or else the only one that contains it. An error lists candidates.
 */
const char *functions_find_name(const struct call_tree *tree, const char *typed, GError **error);
