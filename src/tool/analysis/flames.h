/* Stacks merged by name, for flame graphs.
 *
 * One tree serves any number of layers, even of different recordings. A layer is a hash table that
 * gives the weight that ends at each node. Zones are left out, as in call trees.
 */
#pragma once

#include "tool/analysis/call_tree.h"
#include "tool/analysis/stack_views.h"
#include "tool/util/trie.h"

enum flame_kind {
    FLAME_PROGRAM,
    FLAME_LIBRARY,
    FLAME_STATE,
    FLAME_GAP, /* frames that are missing or were left out */
};

struct flame_name {
    uint32_t index;
    enum flame_kind kind;
    char text[];
};

struct flame_node {
    uint32_t parent; /* lower than its own index; node 0 is the root */
    const struct flame_name *name;
};

struct flames {
    struct trie nodes; /* an edge is a name's index */
    GPtrArray *names;

    GHashTable *names_by_text;
    GHashTable *nodes_by_stack; /* those that were asked for, and a few of their callers */
};

struct flames *flames_new(void);
void flames_free(struct flames *flames);

static inline uint32_t flames_count(const struct flames *flames)
{
    return trie_count(&flames->nodes);
}

static inline struct flame_node flames_at(const struct flames *flames, uint32_t node)
{
    struct trie_edge edge = trie_edge(&flames->nodes, node);
    return (struct flame_node){edge.parent, flames->names->pdata[edge.label]};
}

/* Each adds the node if it is new. `state` may be NULL. A passing stack has a gap for all but the
 * last of its frames that were not kept. */
uint32_t flames_of_stack(struct flames *flames, const struct stack *stack, const char *state);
uint32_t flames_child(struct flames *flames, uint32_t parent, const struct flame_name *name);

const struct flame_name *flames_name(struct flames *flames, const char *text, enum flame_kind kind);

GHashTable *layer_new(void);
void layer_add(GHashTable *layer, uint32_t node, uint64_t weight);

/* NULL on failure. */
GHashTable *layer_of_view(struct flames *flames, const struct stack_view *view,
                          struct recording *recording, const struct scope *scope, GError **error);

/* The weights are multiplied by `scale`. */
void layer_add_profile(GHashTable *layer, struct flames *flames, const struct profile *profile,
                       double scale);

#define LAYER_EACH(layer, node, weight) \
    for (struct layer_walk walk_ = layer_walk(layer); layer_next(&walk_, &(node), &(weight));)

struct layer_walk {
    GHashTableIter iterator;
};

struct layer_walk layer_walk(GHashTable *layer);
bool layer_next(struct layer_walk *walk, uint32_t *node, uint64_t *weight);

/* By node: the weight of the layers at and under it. Free it. */
uint64_t *layers_totals(const struct flames *flames, GHashTable *const *layers, size_t count);

/* Replaces the lightest paths of the layers by "[…]" until together they need about `max_nodes`.
 * No weight is lost, and heavy functions keep their self time. Returns whether it had to. */
bool layers_thin(struct flames *flames, GHashTable **layers, size_t count, size_t max_nodes);
