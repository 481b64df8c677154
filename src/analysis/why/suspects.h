/* Finds the places where slow instances spent more time than typical ones, beyond luck. */
#pragma once

#include "analysis/why/inquiry.h"
#include "analysis/why/tree.h"

struct suspect {
    enum why_kind kind;
    struct node *node;
    struct weight weight; /* without that of suspects below it */
};

/* Fills the empty tree, and returns an array of struct suspect. A node's `cause` counts in it. */
GArray *suspects_find(const struct inquiry *inquiry, struct tree *tree);
