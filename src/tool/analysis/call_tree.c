/* From weighted stacks to a call tree and its rankings. Ties break by name or index, so that the
 * result is the same every time. */
#include "tool/analysis/call_tree.h"

#include "tool/analysis/order.h"
#include "tool/util/text.h"

#include <string.h>

/* Adds up weights by stack, and ranks source lines by them. */

struct profile *profile_new(const struct recording *recording)
{
    struct profile *profile = g_new0(struct profile, 1);
    profile->recording = recording;
    profile->weights = g_array_new(false, true, sizeof(uint64_t));
    return profile;
}

void profile_free(struct profile *profile)
{
    g_array_unref(profile->weights);
    g_free(profile);
}

void profile_add(struct profile *profile, const struct stack *stack, uint64_t weight)
{
    if (stack->index >= profile->weights->len)
        g_array_set_size(profile->weights, stack->index + 1);
    g_array_index(profile->weights, uint64_t, stack->index) += weight;
    profile->total += weight;
}

/* Returns an array by frame index. A zone's label gives its weight to the code that opened it. */
static uint64_t *weigh_frames(const struct profile *profile)
{
    uint64_t *weights = g_new0(uint64_t, profile->recording->frames->len);
    for (guint i = 0; i < profile->weights->len; i++) {
        uint64_t weight = g_array_index(profile->weights, uint64_t, i);
        const struct stack *stack = weight > 0 ? profile->recording->stacks->pdata[i] : NULL;
        while (stack && stack->frame->function->kind == FUNCTION_ZONE)
            stack = stack->caller;
        if (stack)
            weights[stack->frame->index] += weight;
    }
    return weights;
}

static int compare_places(const void *left, const void *right)
{
    const struct line_weight *a = left;
    const struct line_weight *b = right;
    return order_ascending(a->function->index, b->function->index)
               ?: g_strcmp0(a->file, b->file) ?: order_ascending(a->line, b->line);
}

static int compare_weights(const void *left, const void *right)
{
    const struct line_weight *a = left;
    const struct line_weight *b = right;
    return order_descending(a->self, b->self) ?: compare_places(a, b);
}

/* A line has many addresses, and so many frames. */
static void merge_equal_places(GArray *array)
{
    g_array_sort(array, compare_places);
    struct line_weight *lines = (struct line_weight *)array->data;
    guint kept = 0;
    for (guint i = 0; i < array->len; i++) {
        if (kept > 0 && compare_places(&lines[kept - 1], &lines[i]) == 0)
            lines[kept - 1].self += lines[i].self;
        else
            lines[kept++] = lines[i];
    }
    g_array_set_size(array, kept);
}

GArray *profile_rank_lines(const struct profile *profile)
{
    const GPtrArray *frames = profile->recording->frames;
    g_autofree uint64_t *weights = weigh_frames(profile);
    GArray *lines = g_array_new(false, false, sizeof(struct line_weight));
    for (guint i = 0; i < frames->len; i++) {
        const struct frame *frame = frames->pdata[i];
        struct line_weight line = {frame->function, frame->file, frame->line, weights[i]};
        if (line.self > 0)
            g_array_append_val(lines, line);
    }
    merge_equal_places(lines);
    g_array_sort(lines, compare_weights);
    return lines;
}

/* Call trees. Paths are merged in a builder, whose nodes are then summed and sorted. */

/* Nodes in the order of their creation, so a parent comes before its children. */
struct builder {
    GArray *nodes;
    GHashTable *children; /* parent's index and function's index -> the child's index */
};

static struct call_node *builder_node(const struct builder *builder, uint32_t index)
{
    return &g_array_index(builder->nodes, struct call_node, index);
}

/* g_int64_hash() ignores the upper half in some versions of GLib, and folds it in others. */
static guint hash_edge(const void *edge)
{
    return (guint)(*(const uint64_t *)edge * UINT64_C(0x9e3779b97f4a7c15) >> 32);
}

static struct builder builder_start(void)
{
    struct builder builder = {
        .nodes = g_array_new(false, true, sizeof(struct call_node)),
        .children = g_hash_table_new_full(hash_edge, g_int64_equal, g_free, NULL),
    };
    g_array_set_size(builder.nodes, 1);
    return builder;
}

static uint32_t builder_child(struct builder *builder, uint32_t parent,
                              const struct function *function)
{
    uint64_t edge = (uint64_t)parent << 32 | function->index;
    uint32_t child = GPOINTER_TO_UINT(g_hash_table_lookup(builder->children, &edge));
    if (child == 0) {
        struct call_node node = {function, parent,
                                 .depth = builder_node(builder, parent)->depth + 1};
        child = builder->nodes->len;
        g_array_append_val(builder->nodes, node);
        g_hash_table_insert(builder->children, g_memdup2(&edge, sizeof edge),
                            GUINT_TO_POINTER(child));
    }
    return child;
}

/* Sets each node's total, and returns the number of nodes in each one's subtree. */
static uint32_t *builder_sum(struct builder *builder)
{
    uint32_t *sizes = g_new0(uint32_t, builder->nodes->len);
    for (uint32_t i = builder->nodes->len; i-- > 0;) {
        struct call_node *node = builder_node(builder, i);
        node->total += node->self;
        sizes[i]++;
        if (i > 0) {
            builder_node(builder, node->parent)->total += node->total;
            sizes[node->parent] += sizes[i];
        }
    }
    return sizes;
}

static int compare_siblings(const void *left, const void *right, void *builder)
{
    const struct call_node *a = builder_node(builder, *(const uint32_t *)left);
    const struct call_node *b = builder_node(builder, *(const uint32_t *)right);
    return order_ascending(a->parent, b->parent)
               ?: order_descending(a->total, b->total)
                      ?: strcmp(a->function->name, b->function->name);
}

/* The indexes of all nodes: siblings together and heaviest first, somewhere after their parent. */
static uint32_t *builder_order(struct builder *builder)
{
    uint32_t *order = g_new(uint32_t, builder->nodes->len);
    for (uint32_t i = 0; i < builder->nodes->len; i++)
        order[i] = i;
    qsort_r(order + 1, builder->nodes->len - 1, sizeof *order, compare_siblings, builder);
    return order;
}

static struct call_tree *builder_finish(struct builder *builder, const struct recording *recording)
{
    g_hash_table_unref(builder->children);
    uint32_t count = builder->nodes->len;
    g_autofree uint32_t *sizes = builder_sum(builder);
    g_autofree uint32_t *order = builder_order(builder);
    g_autofree uint32_t *places = g_new0(uint32_t, count);

    /* A node's end marks where its next child goes, and is final once they are all placed. */
    struct call_node *nodes = g_new(struct call_node, count);
    nodes[0] = *builder_node(builder, 0);
    nodes[0].end = 1;
    for (uint32_t i = 1; i < count; i++) {
        struct call_node node = *builder_node(builder, order[i]);
        node.parent = places[node.parent];
        uint32_t place = places[order[i]] = nodes[node.parent].end;
        nodes[node.parent].end += sizes[order[i]];
        node.end = place + 1;
        nodes[place] = node;
    }
    g_array_unref(builder->nodes);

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
    struct builder builder = builder_start();
    g_autofree bool *is_used = find_used_stacks(profile);
    g_autofree uint32_t *node_of_stack = g_new0(uint32_t, profile->weights->len);
    for (guint i = 0; i < profile->weights->len; i++) {
        if (!is_used[i])
            continue;
        const struct stack *stack = profile->recording->stacks->pdata[i];
        uint32_t node = stack->caller ? node_of_stack[stack->caller->index] : 0;
        if (stack->frame->function->kind != FUNCTION_ZONE)
            node = builder_child(&builder, node, stack->frame->function);
        builder_node(&builder, node)->self += g_array_index(profile->weights, uint64_t, i);
        node_of_stack[i] = node;
    }
    return builder_finish(&builder, profile->recording);
}

static void builder_add_reversed(struct builder *builder, const struct call_tree *tree,
                                 uint32_t start)
{
    uint32_t node = 0;
    for (uint32_t i = start; i != 0; i = tree->nodes[i].parent)
        node = builder_child(builder, node, tree->nodes[i].function);
    builder_node(builder, node)->self += tree->nodes[start].total;
}

struct call_tree *call_tree_of_callers(const struct call_tree *tree, const char *name)
{
    struct builder builder = builder_start();
    for (uint32_t i = 1; i < tree->node_count;) {
        bool is_match = strcmp(tree->nodes[i].function->name, name) == 0;
        if (is_match)
            builder_add_reversed(&builder, tree, i);
        i = is_match ? tree->nodes[i].end : i + 1;
    }
    return builder_finish(&builder, tree->recording);
}

void call_tree_free(struct call_tree *tree)
{
    g_free(tree->nodes);
    g_free(tree);
}

/* Ranks functions, and finds the one that a user names. */

static int compare_by_self(const void *left, const void *right)
{
    const struct function_weight *a = left;
    const struct function_weight *b = right;
    return order_descending(a->self, b->self) ?: order_descending(a->total, b->total);
}

static int compare_by_total(const void *left, const void *right)
{
    const struct function_weight *a = left;
    const struct function_weight *b = right;
    return order_descending(a->total, b->total) ?: order_descending(a->self, b->self);
}

/* In the order of the tree, which a stable sort keeps among equals: callers before callees. */
static GArray *weigh_functions(const struct call_tree *tree)
{
    struct visit {
        uint32_t row;
        uint32_t end; /* of its last outermost node, inside which its nodes are recursion */
    };
    g_autofree struct visit *visits = g_new0(struct visit, tree->recording->functions->len);
    GArray *weights = g_array_new(false, true, sizeof(struct function_weight));

    for (uint32_t i = 1; i < tree->node_count; i++) {
        const struct call_node *node = &tree->nodes[i];
        if (node->function->kind == FUNCTION_CUT && node->self == 0)
            continue;
        struct visit *visit = &visits[node->function->index];
        if (visit->end == 0) {
            visit->row = weights->len;
            g_array_set_size(weights, weights->len + 1);
        }
        struct function_weight *row = &g_array_index(weights, struct function_weight, visit->row);
        row->function = node->function;
        row->self += node->self;
        if (i >= visit->end) {
            row->total += node->total;
            visit->end = node->end;
        }
    }
    return weights;
}

GArray *functions_rank(const struct call_tree *tree, enum function_order order)
{
    GArray *weights = weigh_functions(tree);
    g_array_sort(weights, order == FUNCTIONS_BY_SELF ? compare_by_self : compare_by_total);
    return weights;
}

typedef bool name_test(const char *name, const char *typed);

static bool is_equal(const char *name, const char *typed)
{
    return strcmp(name, typed) == 0;
}

static bool is_nearly_equal(const char *name, const char *typed)
{
    size_t length = strlen(typed);
    return g_ascii_strncasecmp(name, typed, length) == 0 &&
           (name[length] == '\0' || name[length] == '(');
}

static bool contains(const char *name, const char *typed)
{
    return strcasestr(name, typed) != NULL;
}

static GPtrArray *select_names(const GArray *weights, name_test *test, const char *typed)
{
    GPtrArray *names = g_ptr_array_new();
    for (guint i = 0; i < weights->len; i++) {
        const char *name = g_array_index(weights, struct function_weight, i).function->name;
        if (test(name, typed))
            g_ptr_array_add(names, (char *)name);
    }
    return names;
}

/* Several modules can each have a function of one name. */
static const char *only_name(const GPtrArray *names, const char *typed, GError **error)
{
    for (guint i = 1; i < names->len; i++) {
        if (!is_equal(names->pdata[i], names->pdata[0])) {
            g_autofree char *list = names_list(names);
            fail(error, "'%s' matches several functions; give one of %s", typed, list);
            return NULL;
        }
    }
    return names->pdata[0];
}

const char *functions_find_name(const struct call_tree *tree, const char *typed, GError **error)
{
    static name_test *const TESTS[] = {is_equal, is_nearly_equal, contains};
    g_autoptr(GArray) weights = functions_rank(tree, FUNCTIONS_BY_SELF);
    for (size_t i = 0; i < G_N_ELEMENTS(TESTS); i++) {
        g_autoptr(GPtrArray) names = select_names(weights, TESTS[i], typed);
        if (names->len > 0)
            return only_name(names, typed, error);
    }

    g_autoptr(GPtrArray) all = select_names(weights, contains, "");
    g_autofree char *list = names_list(all);
    if (all->len == 0)
        fail(error, "no sampled function matches '%s', because there are no CPU samples", typed);
    else
        fail(error, "no sampled function matches '%s'; the hottest are %s", typed, list);
    return NULL;
}

void functions_drop_links(GArray *weights, const struct call_tree *tree)
{
    static const double NEXT_TO_NOTHING = 0.01;
    guint function_count = tree->recording->functions->len;
    g_autofree uint64_t *totals = g_new0(uint64_t, function_count);
    g_autofree bool *has_heir = g_new0(bool, function_count);
    struct function_weight *rows = (struct function_weight *)weights->data;
    for (guint i = 0; i < weights->len; i++)
        totals[rows[i].function->index] = rows[i].total;

    for (uint32_t i = 1; i < tree->node_count; i++) {
        const struct function *callee = tree->nodes[i].function;
        const struct function *caller = tree->nodes[tree->nodes[i].parent].function;
        if (caller && caller != callee && totals[callee->index] <= totals[caller->index] &&
            tree->nodes[i].total >= totals[caller->index] * (1 - NEXT_TO_NOTHING))
            has_heir[caller->index] = true;
    }

    guint kept = 0;
    for (guint i = 0; i < weights->len; i++) {
        if (!has_heir[rows[i].function->index] || rows[i].self > rows[i].total * NEXT_TO_NOTHING)
            rows[kept++] = rows[i];
    }
    g_array_set_size(weights, kept);
}
