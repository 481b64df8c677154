/* Finds the places where slow instances spent more time than typical ones, beyond luck. */
#pragma once

#include "tool/analysis/why/context.h"
#include "tool/analysis/why/tree.h"

struct candidate {
    enum why_kind kind;
    struct node *node;
    struct weight weight; /* without that of candidates below it */
};

/* Fills the empty tree, and returns an array of struct candidate. A node's `cause` counts in it. */
GArray *candidates_find(const struct why_context *inquiry, struct tree *tree);
