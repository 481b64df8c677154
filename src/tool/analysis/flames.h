/* Stacks merged by name, for flame graphs.
 *
 * One tree serves any number of layers, even of different recordings. A layer is a hash table that
 * gives the weight that ends at each node. Zones are left out, as in call trees.
 */
#pragma once

#include "tool/analysis/stack_views.h"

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
    GArray *nodes;
    GPtrArray *names;

    GHashTable *names_by_text;
    GHashTable *nodes_by_edge;
    GHashTable *nodes_by_stack;
};

struct flames *flames_new(void);
void flames_free(struct flames *flames);

static inline const struct flame_node *flames_at(const struct flames *flames, uint32_t node)
{
    return &g_array_index(flames->nodes, struct flame_node, node);
}

/* Each adds the node if it is new. `state` may be NULL. */
uint32_t flames_of_stack(struct flames *flames, const struct stack *stack, const char *state);
uint32_t flames_child(struct flames *flames, uint32_t parent, const struct flame_name *name);

const struct flame_name *flames_name(struct flames *flames, const char *text, enum flame_kind kind);

GHashTable *layer_new(void);
void layer_add(GHashTable *layer, uint32_t node, uint64_t weight);

/* NULL on failure. */
GHashTable *layer_of_view(struct flames *flames, const struct stack_view *view,
                          struct recording *recording, const struct scope *scope, GError **error);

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
