/* Builds call trees: paths are merged into a draft, which is then summed and put in order. */
#include "tool/analysis/call_tree.h"

#include "tool/analysis/order.h"

#include <string.h>

/* Nodes in the order of their creation, so a parent comes before its children. */
struct draft {
    GArray *nodes;
    GHashTable *children; /* parent's index and function's index -> the child's index */
};

static struct call_node *draft_node(const struct draft *draft, uint32_t index)
{
    return &g_array_index(draft->nodes, struct call_node, index);
}

/* g_int64_hash() ignores the upper half in some versions of GLib, and folds it in others. */
static guint hash_edge(const void *edge)
{
    return (guint)(*(const uint64_t *)edge * UINT64_C(0x9e3779b97f4a7c15) >> 32);
}

static struct draft draft_start(void)
{
    struct draft draft = {
        .nodes = g_array_new(false, true, sizeof(struct call_node)),
        .children = g_hash_table_new_full(hash_edge, g_int64_equal, g_free, NULL),
    };
    g_array_set_size(draft.nodes, 1);
    return draft;
}

static uint32_t draft_child(struct draft *draft, uint32_t parent, const struct function *function)
{
    uint64_t edge = (uint64_t)parent << 32 | function->index;
    uint32_t child = GPOINTER_TO_UINT(g_hash_table_lookup(draft->children, &edge));
    if (child == 0) {
        struct call_node node = {function, parent, .depth = draft_node(draft, parent)->depth + 1};
        child = draft->nodes->len;
        g_array_append_val(draft->nodes, node);
        g_hash_table_insert(draft->children, g_memdup2(&edge, sizeof edge),
                            GUINT_TO_POINTER(child));
    }
    return child;
}

/* Sets each node's total, and returns the number of nodes in each one's subtree. */
static uint32_t *draft_sum(struct draft *draft)
{
    uint32_t *sizes = g_new0(uint32_t, draft->nodes->len);
    for (uint32_t i = draft->nodes->len; i-- > 0;) {
        struct call_node *node = draft_node(draft, i);
        node->total += node->self;
        sizes[i]++;
        if (i > 0) {
            draft_node(draft, node->parent)->total += node->total;
            sizes[node->parent] += sizes[i];
        }
    }
    return sizes;
}

static int compare_siblings(const void *left, const void *right, void *draft)
{
    const struct call_node *a = draft_node(draft, *(const uint32_t *)left);
    const struct call_node *b = draft_node(draft, *(const uint32_t *)right);
    return order_ascending(a->parent, b->parent)
               ?: order_descending(a->total, b->total)
                      ?: strcmp(a->function->name, b->function->name);
}

/* The indexes of all nodes: siblings together and heaviest first, somewhere after their parent. */
static uint32_t *draft_order(struct draft *draft)
{
    uint32_t *order = g_new(uint32_t, draft->nodes->len);
    for (uint32_t i = 0; i < draft->nodes->len; i++)
        order[i] = i;
    qsort_r(order + 1, draft->nodes->len - 1, sizeof *order, compare_siblings, draft);
    return order;
}

static struct call_tree *draft_finish(struct draft *draft, const struct recording *recording)
{
    g_hash_table_unref(draft->children);
    uint32_t count = draft->nodes->len;
    g_autofree uint32_t *sizes = draft_sum(draft);
    g_autofree uint32_t *order = draft_order(draft);
    g_autofree uint32_t *places = g_new0(uint32_t, count);

    /* A node's end marks where its next child goes, and is final once they are all placed. */
    struct call_node *nodes = g_new(struct call_node, count);
    nodes[0] = *draft_node(draft, 0);
    nodes[0].end = 1;
    for (uint32_t i = 1; i < count; i++) {
        struct call_node node = *draft_node(draft, order[i]);
        node.parent = places[node.parent];
        uint32_t place = places[order[i]] = nodes[node.parent].end;
        nodes[node.parent].end += sizes[order[i]];
        node.end = place + 1;
        nodes[place] = node;
    }
    g_array_unref(draft->nodes);

    struct call_tree tree = {recording, nodes, count};
    return g_memdup2(&tree, sizeof tree);
}

/* By stack index: whether it has weight, or is a caller of one that has. */
static bool *find_used_stacks(const struct profile *profile)
{
    bool *is_used = g_new0(bool, profile->weights->len);
    for (guint i = profile->weights->len; i-- > 0;) {
        const struct stack *stack = profile->recording->stacks->pdata[i];
        is_used[i] |= g_array_index(profile->weights, uint64_t, i) > 0;
        if (is_used[i] && stack->caller)
            is_used[stack->caller->index] = true;
    }
    return is_used;
}

struct call_tree *call_tree_new(const struct profile *profile)
{
    struct draft draft = draft_start();
    g_autofree bool *is_used = find_used_stacks(profile);
    g_autofree uint32_t *node_of_stack = g_new0(uint32_t, profile->weights->len);
    for (guint i = 0; i < profile->weights->len; i++) {
        if (!is_used[i])
            continue;
        const struct stack *stack = profile->recording->stacks->pdata[i];
        uint32_t node = stack->caller ? node_of_stack[stack->caller->index] : 0;
        if (stack->frame->function->kind != FUNCTION_ZONE)
            node = draft_child(&draft, node, stack->frame->function);
        draft_node(&draft, node)->self += g_array_index(profile->weights, uint64_t, i);
        node_of_stack[i] = node;
    }
    return draft_finish(&draft, profile->recording);
}

static void draft_add_reversed(struct draft *draft, const struct call_tree *tree, uint32_t start)
{
    uint32_t node = 0;
    for (uint32_t i = start; i != 0; i = tree->nodes[i].parent)
        node = draft_child(draft, node, tree->nodes[i].function);
    draft_node(draft, node)->self += tree->nodes[start].total;
}

struct call_tree *call_tree_of_callers(const struct call_tree *tree, const char *name)
{
    struct draft draft = draft_start();
    for (uint32_t i = 1; i < tree->node_count;) {
        bool is_match = strcmp(tree->nodes[i].function->name, name) == 0;
        if (is_match)
            draft_add_reversed(&draft, tree, i);
        i = is_match ? tree->nodes[i].end : i + 1;
    }
    return draft_finish(&draft, tree->recording);
}

void call_tree_free(struct call_tree *tree)
{
    g_free(tree->nodes);
    g_free(tree);
}
