/* From weighted stacks to a call tree. Ties break by name, so that the result is the same every
 * time. */
#include "tool/analysis/call_tree.h"

#include "tool/analysis/order.h"
#include "tool/util/heavy_paths.h"
#include "tool/util/trie.h"

#include <string.h>

/* Call trees. Paths are merged in a builder, whose nodes are then summed and sorted. */

const struct function CALL_GAP = {
    .index = UINT32_MAX, .kind = FUNCTION_CUT, .name = FRAMES_LEFT_OUT, .is_named = true};

struct builder {
    const struct recording *recording;
    struct trie trie;         /* an edge is a function's index */
    GArray *weights;          /* by node: its self, and at the end its total */
    struct call_sites *sites; /* may be NULL */
};

static struct builder builder_start(const struct recording *recording)
{
    return (struct builder){recording, trie_new(), weights_new(), NULL};
}

static void builder_clear(struct builder *builder)
{
    trie_clear(&builder->trie);
    g_array_unref(builder->weights);
    call_sites_free(builder->sites);
}

static uint32_t builder_child(struct builder *builder, uint32_t parent,
                              const struct function *function)
{
    return trie_find(&builder->trie, parent, function->index)
               ?: trie_add(&builder->trie, parent, function->index);
}

static const struct function *builder_function(const struct builder *builder, uint32_t node)
{
    uint32_t index = trie_edge(&builder->trie, node).label;
    return index == CALL_GAP.index ? &CALL_GAP : builder->recording->functions->pdata[index];
}

/* Turns each node's weight into its total, and returns the number of nodes in each one's subtree.
 */
static uint32_t *builder_sum(struct builder *builder)
{
    uint32_t *sizes = g_new0(uint32_t, trie_count(&builder->trie));
    for (uint32_t i = trie_count(&builder->trie) - 1; i > 0; i--) {
        uint32_t parent = trie_edge(&builder->trie, i).parent;
        weights_add(builder->weights, parent, weights_at(builder->weights, i));
        sizes[parent] += ++sizes[i];
    }
    return sizes;
}

static int compare_siblings(const void *left, const void *right, void *state)
{
    const struct builder *builder = state;
    uint32_t a = *(const uint32_t *)left;
    uint32_t b = *(const uint32_t *)right;
    return order_ascending(trie_edge(&builder->trie, a).parent, trie_edge(&builder->trie, b).parent)
               ?: order_descending(weights_at(builder->weights, a), weights_at(builder->weights, b))
                      ?: strcmp(builder_function(builder, a)->name,
                                builder_function(builder, b)->name);
}

/* The indexes of all nodes: siblings together and heaviest first, somewhere after their parent. */
static uint32_t *builder_order(struct builder *builder)
{
    uint32_t count = trie_count(&builder->trie);
    uint32_t *order = g_new(uint32_t, count);
    for (uint32_t i = 0; i < count; i++)
        order[i] = i;
    qsort_r(order + 1, count - 1, sizeof *order, compare_siblings, builder);
    return order;
}

static struct call_tree *builder_finish(struct builder *builder)
{
    uint32_t count = trie_count(&builder->trie);
    g_autofree uint32_t *sizes = builder_sum(builder);
    g_autofree uint32_t *order = builder_order(builder);
    g_autofree uint32_t *places = g_new0(uint32_t, count);

    /* A node's end marks where its next child goes, and is final once they are all placed. */
    struct call_node *nodes = g_new(struct call_node, count);
    uint64_t total = weights_at(builder->weights, 0);
    nodes[0] = (struct call_node){.end = 1, .self = total, .total = total};
    for (uint32_t i = 1; i < count; i++) {
        uint32_t parent = places[trie_edge(&builder->trie, order[i]).parent];
        uint32_t place = places[order[i]] = nodes[parent].end;
        total = weights_at(builder->weights, order[i]);
        nodes[parent].end += sizes[order[i]];
        nodes[parent].self -= total;
        nodes[place] = (struct call_node){builder_function(builder, order[i]),
                                          parent,
                                          nodes[parent].depth + 1,
                                          place + 1,
                                          total,
                                          total};
    }
    struct call_tree tree = {.recording = builder->recording, .nodes = nodes, .node_count = count};
    tree.sites = g_steal_pointer(&builder->sites);
    if (tree.sites)
        call_sites_settle(tree.sites, places);
    builder_clear(builder);
    return g_memdup2(&tree, sizeof tree);
}

static uint32_t stack_count(const struct profile *profile)
{
    return MAX(profile->weights->len + 1, profile->gaps->len) - 1;
}

/* By stack index: whether it has weight, or is a caller of one that has. */
static bool *find_used_stacks(const struct profile *profile)
{
    bool *is_used = g_new0(bool, stack_count(profile));
    for (guint i = stack_count(profile); i-- > 0;) {
        const struct stack *stack = profile->recording->stacks->pdata[i];
        is_used[i] |= weights_at(profile->weights, i) > 0 || weights_at(profile->gaps, i + 1) > 0;
        if (is_used[i] && stack->caller)
            is_used[stack->caller->index] = true;
    }
    return is_used;
}

static void builder_add_gap(struct builder *builder, uint32_t parent, uint64_t weight)
{
    if (weight > 0)
        weights_add(builder->weights, builder_child(builder, parent, &CALL_GAP), weight);
}

static void builder_add_profile(struct builder *builder, const struct profile *profile)
{
    g_autofree bool *is_used = find_used_stacks(profile);
    g_autofree uint32_t *node_of_stack = g_new0(uint32_t, stack_count(profile));
    builder_add_gap(builder, 0, weights_at(profile->gaps, 0));
    for (guint i = 0; i < stack_count(profile); i++) {
        if (!is_used[i])
            continue;
        const struct stack *stack = profile->recording->stacks->pdata[i];
        uint32_t node = stack->caller ? node_of_stack[stack->caller->index] : 0;
        if (stack->frame->function->kind != FUNCTION_ZONE)
            node = builder_child(builder, node, stack->frame->function);
        weights_add(builder->weights, node, weights_at(profile->weights, i));
        builder_add_gap(builder, node, weights_at(profile->gaps, i + 1));
        node_of_stack[i] = node;
    }
}

struct call_tree *call_tree_new(const struct profile *profile)
{
    struct builder builder = builder_start(profile->recording);
    builder_add_profile(&builder, profile);
    struct call_tree *tree = builder_finish(&builder);
    tree->profile = profile;
    return tree;
}

/* By stack index: its weight, and that of all stacks that go through it. */
static uint64_t *sum_stacks(const struct profile *profile)
{
    uint64_t *totals = g_new0(uint64_t, stack_count(profile));
    for (guint i = stack_count(profile); i-- > 0;) {
        const struct stack *stack = profile->recording->stacks->pdata[i];
        totals[i] += weights_at(profile->weights, i) + weights_at(profile->gaps, i + 1);
        if (stack->caller)
            totals[stack->caller->index] += totals[i];
    }
    return totals;
}

struct call_sites *call_tree_find_sites(const struct call_tree *tree)
{
    /* Added in the tree's order, its nodes have their own numbers. */
    struct trie nodes = trie_new();
    for (uint32_t i = 1; i < tree->node_count; i++)
        trie_add(&nodes, tree->nodes[i].parent, tree->nodes[i].function->index);
    struct call_sites *sites = call_sites_new(UINT32_MAX);
    g_autofree uint64_t *totals = sum_stacks(tree->profile);
    g_autofree uint32_t *node_of_stack = g_new0(uint32_t, stack_count(tree->profile));
    for (guint i = 0; i < stack_count(tree->profile); i++) {
        const struct stack *stack = tree->recording->stacks->pdata[i];
        node_of_stack[i] = stack->caller ? node_of_stack[stack->caller->index] : 0;
        if (totals[i] == 0 || stack->frame->function->kind == FUNCTION_ZONE)
            continue;
        node_of_stack[i] = trie_find(&nodes, node_of_stack[i], stack->frame->function->index);
        const struct stack *caller = stack_skip_zones(stack->caller);
        if (caller)
            call_sites_add(sites, node_of_stack[i], caller->frame, totals[i]);
    }
    trie_clear(&nodes);
    call_sites_settle(sites, NULL);
    return sites;
}

/* Counting again. A stack loses its frames from the first address that was not kept, although the
 * tree may have a node for that function from its other addresses. */

struct recount {
    struct builder builder;
    GPtrArray *frames; /* of one stack, innermost first */
};

static void recount_take(void *state, const struct stack *stack, uint64_t weight)
{
    struct recount *recount = state;
    g_ptr_array_set_size(recount->frames, 0);
    for (stack = stack_skip_zones(stack); stack; stack = stack_skip_zones(stack->caller))
        g_ptr_array_add(recount->frames, (void *)stack->frame);
    uint32_t node = 0;
    const struct frame *caller = NULL;
    for (guint i = recount->frames->len; i-- > 0;) {
        const struct frame *frame = recount->frames->pdata[i];
        uint32_t child = trie_find(&recount->builder.trie, node, frame->function->index);
        if (!child) {
            builder_add_gap(&recount->builder, node, weight);
            return;
        }
        if (caller)
            call_sites_add(recount->builder.sites, child, caller, weight);
        node = child;
        caller = frame;
    }
    weights_add(recount->builder.weights, node, weight);
}

struct call_tree *call_tree_recount(const struct call_tree *tree,
                                    const struct profile_source *source, GError **error)
{
    g_autoptr(GPtrArray) frames = g_ptr_array_new();
    struct recount recount = {builder_start(tree->recording), frames};
    recount.builder.sites = call_sites_new(tree->node_count * 2);
    g_autofree uint32_t *numbers = g_new0(uint32_t, tree->node_count);
    for (uint32_t i = 1; i < tree->node_count; i++) {
        const struct call_node *node = &tree->nodes[i];
        if (node->function != &CALL_GAP)
            numbers[i] = builder_child(&recount.builder, numbers[node->parent], node->function);
    }
    if (profile_visit(source, recount_take, &recount, error))
        return builder_finish(&recount.builder);
    builder_clear(&recount.builder);
    return NULL;
}

/* Trees of callers. Upside down, stacks share few nodes, so even those that were all kept can be
 * too many. Then a second pass finds the heavy paths, and a third adds those alone. */

struct callers {
    const char *name;
    uint32_t room;
    struct builder builder;
    struct heavy_paths *heavy; /* NULL in the first pass */
    void (*add)(struct callers *callers, const struct stack *call, uint64_t weight);
};

static void callers_weigh(struct callers *callers, const struct stack *call, uint64_t weight)
{
    uint64_t key = 0;
    for (uint32_t depth = 1; call; call = stack_skip_zones(call->caller), depth++) {
        key += path_step_key(depth, call->frame->function->index);
        heavy_paths_add(callers->heavy, key, weight);
    }
}

static void callers_add(struct callers *callers, const struct stack *call, uint64_t weight)
{
    struct trie *trie = &callers->builder.trie;
    uint64_t key = 0;
    uint32_t node = 0;
    for (uint32_t depth = 1; call; call = stack_skip_zones(call->caller), depth++) {
        uint32_t function = call->frame->function->index;
        key += path_step_key(depth, function);
        uint32_t child = trie_find(trie, node, function);
        if (!child && (trie_count(trie) >= callers->room ||
                       (callers->heavy && heavy_paths_class(callers->heavy, key) == PATH_LIGHT)))
            break;
        node = child ?: trie_add(trie, node, function);
        if (depth > 1)
            call_sites_add(callers->builder.sites, node, call->frame, weight);
    }
    if (call)
        builder_add_gap(&callers->builder, node, weight);
    else
        weights_add(callers->builder.weights, node, weight);
}

static void callers_take(void *state, const struct stack *stack, uint64_t weight)
{
    struct callers *callers = state;
    const struct stack *outermost = NULL;
    for (stack = stack_skip_zones(stack); stack; stack = stack_skip_zones(stack->caller)) {
        if (g_str_equal(stack->frame->function->name, callers->name))
            outermost = stack;
    }
    if (outermost)
        callers->add(callers, outermost, weight);
}

static struct builder callers_start(const struct callers_question *question)
{
    struct builder builder = builder_start(question->source.recording);
    builder.sites = call_sites_new(question->room * 2);
    return builder;
}

static bool callers_read(struct callers *callers, const struct callers_question *question,
                         GError **error)
{
    return profile_visit(&question->source, callers_take, callers, error);
}

static bool callers_read_heavy(struct callers *callers, const struct callers_question *question,
                               GError **error)
{
    /* The rest is for their gaps, and for light paths that pass for heavy. */
    size_t count = callers->room / 4;
    builder_clear(&callers->builder);
    callers->builder = callers_start(question);
    callers->heavy = heavy_paths_new(count);
    callers->add = callers_weigh;
    bool is_read = callers_read(callers, question, error);
    heavy_paths_settle(callers->heavy, count);
    callers->add = callers_add;
    is_read = is_read && callers_read(callers, question, error);
    heavy_paths_free(callers->heavy);
    return is_read;
}

struct call_tree *call_tree_of_callers(const struct callers_question *question, GError **error)
{
    struct callers callers = {question->name, question->room, callers_start(question),
                              .add = callers_add};
    if (callers_read(&callers, question, error) &&
        (trie_count(&callers.builder.trie) < callers.room ||
         callers_read_heavy(&callers, question, error)))
        return builder_finish(&callers.builder);
    builder_clear(&callers.builder);
    return NULL;
}

uint64_t call_tree_left_out(const struct call_tree *tree)
{
    uint64_t weight = 0;
    for (uint32_t i = 1; i < tree->node_count; i++)
        weight += tree->nodes[i].function == &CALL_GAP ? tree->nodes[i].total : 0;
    return weight;
}

void call_tree_free(struct call_tree *tree)
{
    call_sites_free(tree->sites);
    g_free(tree->nodes);
    g_free(tree);
}
