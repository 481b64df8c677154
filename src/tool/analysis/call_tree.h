/* The call tree merged from a profile, and the tree of a function's callers. */
#pragma once

#include "tool/analysis/call_sites.h"
#include "tool/analysis/profile.h"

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
    const struct profile *profile; /* borrowed; only call_tree_new() sets it, for rankings */
    struct call_node *nodes;
    uint32_t node_count;
    struct call_sites *sites; /* NULL from call_tree_new() */
};

struct call_tree *call_tree_new(const struct profile *profile);

/* For each node, the lines of its parent that call it. */
struct call_sites *call_tree_find_sites(const struct call_tree *tree);

/* For a profile with passing stacks: the tree's paths, each with all of its weight, and with sites.
 * Returns NULL if profile_visit() fails. */
struct call_tree *call_tree_recount(const struct call_tree *tree,
                                    const struct profile_source *source, GError **error);

struct callers_question {
    struct profile_source source;
    const char *name;
    uint32_t room; /* in nodes */
};

/* The tree upside down: under the root are the functions called `name`, under them their callers,
 * and so on. Only the outermost call of a recursion counts, so no weight appears twice. A
 * node's sites are its own lines that call its parent. Returns NULL if profile_visit() fails. */
struct call_tree *call_tree_of_callers(const struct callers_question *question, GError **error);

/* The weight of its gaps. */
uint64_t call_tree_left_out(const struct call_tree *tree);

void call_tree_free(struct call_tree *tree);
