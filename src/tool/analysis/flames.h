/* Stacks merged by name or by function, for flame graphs.
 *
 * One tree serves any number of layers, even of different recordings. A layer is a hash table that
 * gives the weight that ends at each node. Zones are left out, as in call trees.
 *
 * A tree by function also keeps apart a function's frames that patterns or attribution tell apart,
 * as variants of its name. Whoever draws it merges them. So a path is kept or left out together
 * with all of its variants, and the one among them that has only plain names stands for them.
 */
#pragma once

#include "tool/analysis/call_tree.h"
#include "tool/analysis/stack_views.h"
#include "tool/recording/ownership.h"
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
    const char *text;               /* whole; see flame_name_abridge() */
    const struct flame_name *plain; /* the first variant, which may be this one */

    /* Zero but in a tree by function. */
    const struct function *function;
    const char *file;
    enum ownership owner;
    bool is_inlined;
};

struct flame_node {
    uint32_t parent; /* lower than its own index; node 0 is the root */
    const struct flame_name *name;
};

struct flames {
    struct trie nodes; /* an edge is a name's index */
    GPtrArray *names;

    bool is_by_function; /* and then of one recording */
    GStringChunk *texts;
    GHashTable *names_by_text;
    GHashTable *names_by_function; /* the plain ones */
    GHashTable *names_by_frame;
    GHashTable *variants;       /* a set of the names of functions */
    GHashTable *plain_nodes;    /* by each node that has another variant on its path */
    GHashTable *nodes_by_stack; /* those that were asked for, and a few of their callers */
};

struct flames *flames_new(void);
struct flames *flames_new_by_function(void);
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

/* Each adds the node if it is new. `state` may be NULL. A passing stack follows the tree as far as
 * that goes, and has a gap for all but the last of its other frames. So frames have all of their
 * weight only if every kept stack came before it, as in the layers that are made below. */
uint32_t flames_of_stack(struct flames *flames, const struct stack *stack, const char *state);
uint32_t flames_child(struct flames *flames, uint32_t parent, const struct flame_name *name);

const struct flame_name *flames_name(struct flames *flames, const char *text, enum flame_kind kind);

/* The plain one. */
const struct flame_name *flames_name_of_function(struct flames *flames,
                                                 const struct function *function);

enum {
    FLAME_NAME_COLUMNS = 300 /* enough to tell nearly all functions apart */
};

/* Its text in `columns` at most. Free it with g_free(). */
char *flame_name_abridge(const struct flame_name *name, size_t columns);

GHashTable *layer_new(void);
void layer_add(GHashTable *layer, uint32_t node, uint64_t weight);

struct view_question {
    const struct stack_view *view;
    struct recording *recording;
    const struct scope *scope;
    struct profile *profile; /* gets the view's weights too, by whole stacks; may be NULL */
};

/* NULL on failure. */
GHashTable *layer_of_view(struct flames *flames, const struct view_question *question,
                          GError **error);

/* Adds the paths of its kept stacks. Do so for all profiles before making a layer of any. */
void flames_add_paths(struct flames *flames, const struct profile *profile);

/* The weights are multiplied by `scale`. NULL on failure. */
GHashTable *layer_of_profile(struct flames *flames, const struct profile_source *source,
                             double scale, GError **error);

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

/* What layers_thin() would do to the layer: a table of the node that takes the place of each. It is
 * empty if there is no need. */
GHashTable *layer_cuts_new(struct flames *flames, GHashTable *layer, size_t max_nodes);
