#include "tool/analysis/why/tree.h"

#include "tool/analysis/frames.h"

static const double FOCUS_SHARE = 0.8;

static guint node_hash(const void *key)
{
    const struct node *node = key;
    return 31 * g_direct_hash(node->parent) + 8191 * g_direct_hash(node->key) + node->line;
}

static gboolean node_equal(const void *left, const void *right)
{
    const struct node *a = left;
    const struct node *b = right;
    return a->parent == b->parent && a->key == b->key && a->line == b->line;
}

struct tree *tree_new(void)
{
    struct tree *tree = g_new0(struct tree, 1);
    tree->nodes = g_hash_table_new_full(node_hash, node_equal, g_free, NULL);
    return tree;
}

void tree_free(struct tree *tree)
{
    g_hash_table_destroy(tree->nodes);
    g_free(tree);
}

static struct node *child_of(struct tree *tree, struct node *parent, const void *key, uint32_t line)
{
    struct node like = {.parent = parent, .key = key, .line = line, .depth = parent->depth + 1};
    struct node *node = g_hash_table_lookup(tree->nodes, &like);
    if (!node) {
        like.next_sibling = parent->first_child;
        node = parent->first_child = g_memdup2(&like, sizeof like);
        g_hash_table_add(tree->nodes, node);
    }
    return node;
}

static struct node *node_of_stack(struct tree *tree, enum why_kind kind, const struct stack *stack)
{
    if (!stack)
        return &tree->roots[kind];
    return child_of(tree, node_of_stack(tree, kind, stack->caller), stack->frame->function,
                    kind == WHY_CPU ? 0 : stack->frame->line);
}

struct node *tree_find(struct tree *tree, const struct why_part *part)
{
    if (part->kind == WHY_PARKED)
        return child_of(tree, &tree->roots[WHY_PARKED], part->zone, 0);
    return node_of_stack(tree, part->kind, part->stack);
}

void tree_add(struct tree *tree, const struct why_part *part, struct weight weight)
{
    for (struct node *node = tree_find(tree, part); node; node = node->parent) {
        node->weight = weight_add(node->weight, 1, weight);
        node->slow_instances += weight.slow_parts > 0 && node->last_instance != part->instance;
        node->last_instance = part->instance;
    }
}

struct node *node_focus(struct node *node)
{
    double most_ns = FOCUS_SHARE * weight_extra_ns(node->weight);
    for (struct node *child = node->first_child; child;) {
        bool has_most = child->cause == 0 && weight_extra_ns(child->weight) >= most_ns;
        node = has_most ? child : node;
        child = has_most ? child->first_child : child->next_sibling;
    }
    return node;
}

bool node_is_entry(const struct node *node)
{
    while (node->parent && function_is_entry(node->key))
        node = node->parent;
    return !node->parent;
}

struct node *node_descend(struct node *node)
{
    double least_ns = weight_extra_ns(node->weight) / 3;
    for (;;) {
        struct node *most = node->first_child;
        for (struct node *child = most; child; child = child->next_sibling)
            most = weight_extra_ns(child->weight) > weight_extra_ns(most->weight) ? child : most;
        bool is_telling = most && weight_extra_ns(most->weight) >= least_ns &&
                          weight_extra_ns(most->weight) >= weight_extra_ns(node->weight) / 2;
        if (!most || (!is_telling && !node_is_entry(node)))
            return node;
        node = most;
    }
}

bool node_is_under(const struct node *node, const struct node *ancestor)
{
    while (node->depth > ancestor->depth)
        node = node->parent;
    return node == ancestor;
}

const struct stack *node_stack(const struct node *node, const struct why_part *part)
{
    const struct stack *stack = part->stack;
    while (stack && stack->depth > node->depth)
        stack = stack->caller;
    return stack;
}
