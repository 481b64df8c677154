/* A profile merged by function: one node for each path of calls that has weight.
 *
 * Nodes are stored in the order in which a tree is printed: a node, then the subtrees of its
 * children, heaviest first. So a subtree is a range of indexes, and no walk needs recursion:
 *
 *     for (uint32_t child = node + 1; child < nodes[node].end; child = nodes[child].end)
 *
 * Inlined functions have nodes. The labels of zones do not.
 */
#pragma once

#include "tool/analysis/profile.h"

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
    struct call_node *nodes;
    uint32_t node_count;
};

struct call_tree *call_tree_new(const struct profile *profile);

/* The tree upside down: under the root are the functions called `name`, under them their callers,
 * and so on. Only the outermost call of a recursion counts, so no weight appears twice. */
struct call_tree *call_tree_of_callers(const struct call_tree *tree, const char *name);

void call_tree_free(struct call_tree *tree);
