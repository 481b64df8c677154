/* Finds where slow instances spent significantly more time than typical ones, and what the
 * threads that they waited for were doing meanwhile. */
#pragma once

#include "tool/analysis/why/finding.h"
#include "tool/analysis/why/tree.h"

struct candidate {
    enum why_kind kind;
    struct node *node;
    struct weight weight; /* without that of candidates below it */
};

/* Fills the empty tree, and returns an array of struct candidate. A node's `cause` counts in it. */
GArray *candidates_find(const struct why_context *analysis, struct tree *tree);

struct holders;

struct holders *holders_new(struct recording *recording);
void holders_free(struct holders *holders);

/* Reads the recording only if some wait has a holder or a context. */
bool holders_find(struct holders *holders, GError **error);

/* Sets the finding's causes and unexplained_ns, and tells `holders` of the waits to look into. */
void causes_find(const struct why_context *analysis, struct holders *holders);
