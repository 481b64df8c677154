/* Finds where slow instances spent significantly more time than typical ones. */
#pragma once

#include "tool/analysis/why/finding.h"
#include "tool/analysis/why/tree.h"

/* Candidates are ranked by this first. */
enum standing {
    STANDING_ORDINARY,
    STANDING_WARM_UP,
    STANDING_IDLE,
};

struct candidate {
    enum why_kind kind;
    struct node *node;
    struct weight weight; /* without that of candidates below it */
    enum standing standing;
};

/* Fills the empty tree, and returns an array of struct candidate. A node's `cause` counts in it. */
GArray *candidates_find(const struct why_context *analysis, struct tree *tree);

/* Sets the finding's causes and unexplained_ns, and the cause of each part. */
void causes_find(const struct why_context *analysis);
