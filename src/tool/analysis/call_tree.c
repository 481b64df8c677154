/* From weighted stacks to a call tree and its rankings. Ties break by name or index, so that the
 * result is the same every time. */
#include "tool/analysis/call_tree.h"

#include "tool/analysis/order.h"
#include "tool/util/heavy_paths.h"
#include "tool/util/text.h"
#include "tool/util/trie.h"

#include <string.h>

/* Adds up weights by stack, and ranks source lines by them. */

/* What the passing frames of stacks add to a function's weight. */
struct passing_weight {
    uint64_t self;
    uint64_t total;
    uint64_t total_of_name; /* where it is the outermost of its name */
    uint32_t namesake;      /* the first function of its name */
    uint64_t seen_in;       /* the number of the latest stack that had it */
    uint64_t name_seen_in;
};

static GArray *weights_new(void)
{
    return g_array_new(false, true, sizeof(uint64_t));
}

static void weights_add(GArray *weights, uint32_t index, uint64_t weight)
{
    if (index >= weights->len)
        g_array_set_size(weights, index + 1);
    g_array_index(weights, uint64_t, index) += weight;
}

static uint64_t weight_at(const GArray *weights, uint32_t index)
{
    return index < weights->len ? g_array_index(weights, uint64_t, index) : 0;
}

struct profile *profile_new(const struct recording *recording)
{
    struct profile profile = {
        .recording = recording,
        .weights = weights_new(),
        .gaps = weights_new(),
        .passing_leaves = weights_new(),
        .passing_functions = g_array_new(false, true, sizeof(struct passing_weight)),
        .namesakes = g_hash_table_new(g_str_hash, g_str_equal),
    };
    return g_memdup2(&profile, sizeof profile);
}

void profile_free(struct profile *profile)
{
    g_array_unref(profile->weights);
    g_array_unref(profile->gaps);
    g_array_unref(profile->passing_leaves);
    g_array_unref(profile->passing_functions);
    g_hash_table_destroy(profile->namesakes);
    g_free(profile);
}

/* By function index, for all that the recording has so far. */
static struct passing_weight *passing_weights(const struct profile *profile)
{
    GArray *weights = profile->passing_functions;
    for (guint i = weights->len; i < profile->recording->functions->len; i++) {
        const struct function *function = profile->recording->functions->pdata[i];
        const struct function *first = g_hash_table_lookup(profile->namesakes, function->name);
        if (!first)
            g_hash_table_insert(profile->namesakes, (char *)function->name, (void *)function);
        g_array_append_vals(weights, &(struct passing_weight){.namesake = first ? first->index : i},
                            1);
    }
    return (struct passing_weight *)weights->data;
}

/* A zone's label gives its weight to the code that opened it. */
static const struct stack *skip_zones(const struct stack *stack)
{
    while (stack && stack->frame->function->kind == FUNCTION_ZONE)
        stack = stack->caller;
    return stack;
}

/* Adds to each function from `stack` up to `end` that this stack has not had yet. */
static void add_to_functions(struct profile *profile, const struct stack *stack,
                             const struct stack *end, uint64_t weight)
{
    struct passing_weight *all = passing_weights(profile);
    for (; stack != end; stack = stack->caller) {
        if (stack->frame->function->kind == FUNCTION_ZONE)
            continue;
        struct passing_weight *own = &all[stack->frame->function->index];
        own->total += own->seen_in != profile->passing_count ? weight : 0;
        own->total_of_name +=
            all[own->namesake].name_seen_in != profile->passing_count ? weight : 0;
        own->seen_in = all[own->namesake].name_seen_in = profile->passing_count;
    }
}

static void add_passing(struct profile *profile, const struct stack *stack, uint64_t weight)
{
    const struct stack *kept = stack_kept_part(stack);
    weights_add(profile->gaps, kept ? kept->index + 1 : 0, weight);
    profile->passing_count++;
    /* The tree has the weight of the functions in the kept part. */
    add_to_functions(profile, kept, NULL, 0);
    add_to_functions(profile, stack, kept, weight);
    const struct stack *leaf = skip_zones(stack);
    if (leaf) {
        weights_add(profile->passing_leaves, leaf->frame->index, weight);
        passing_weights(profile)[leaf->frame->function->index].self += weight;
    }
}

void profile_add(struct profile *profile, const struct stack *stack, uint64_t weight)
{
    if (stack_is_passing(stack))
        add_passing(profile, stack, weight);
    else
        weights_add(profile->weights, stack->index, weight);
    profile->total += weight;
}

/* Returns an array by frame index. */
static uint64_t *weigh_frames(const struct profile *profile)
{
    uint64_t *weights = g_new0(uint64_t, profile->recording->frames->len);
    for (guint i = 0; i < profile->passing_leaves->len; i++)
        weights[i] = weight_at(profile->passing_leaves, i);
    for (guint i = 0; i < profile->weights->len; i++) {
        uint64_t weight = weight_at(profile->weights, i);
        const struct stack *leaf =
            weight > 0 ? skip_zones(profile->recording->stacks->pdata[i]) : NULL;
        if (leaf)
            weights[leaf->frame->index] += weight;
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

const struct function CALL_GAP = {
    .index = UINT32_MAX, .kind = FUNCTION_CUT, .name = FRAMES_LEFT_OUT, .is_named = true};

struct builder {
    const struct recording *recording;
    struct trie trie; /* an edge is a function's index */
    GArray *weights;  /* by node: its self, and at the end its total */
};

static struct builder builder_start(const struct recording *recording)
{
    return (struct builder){recording, trie_new(), weights_new()};
}

static void builder_clear(struct builder *builder)
{
    trie_clear(&builder->trie);
    g_array_unref(builder->weights);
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
        weights_add(builder->weights, parent, weight_at(builder->weights, i));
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
               ?: order_descending(weight_at(builder->weights, a), weight_at(builder->weights, b))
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
    uint64_t total = weight_at(builder->weights, 0);
    nodes[0] = (struct call_node){.end = 1, .self = total, .total = total};
    for (uint32_t i = 1; i < count; i++) {
        uint32_t parent = places[trie_edge(&builder->trie, order[i]).parent];
        uint32_t place = places[order[i]] = nodes[parent].end;
        total = weight_at(builder->weights, order[i]);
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
        is_used[i] |= weight_at(profile->weights, i) > 0 || weight_at(profile->gaps, i + 1) > 0;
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
    builder_add_gap(builder, 0, weight_at(profile->gaps, 0));
    for (guint i = 0; i < stack_count(profile); i++) {
        if (!is_used[i])
            continue;
        const struct stack *stack = profile->recording->stacks->pdata[i];
        uint32_t node = stack->caller ? node_of_stack[stack->caller->index] : 0;
        if (stack->frame->function->kind != FUNCTION_ZONE)
            node = builder_child(builder, node, stack->frame->function);
        weights_add(builder->weights, node, weight_at(profile->weights, i));
        builder_add_gap(builder, node, weight_at(profile->gaps, i + 1));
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
    for (uint32_t depth = 1; call; call = skip_zones(call->caller), depth++) {
        key += path_step_key(depth, call->frame->function->index);
        heavy_paths_add(callers->heavy, key, weight);
    }
}

static void callers_add(struct callers *callers, const struct stack *call, uint64_t weight)
{
    struct trie *trie = &callers->builder.trie;
    uint64_t key = 0;
    uint32_t node = 0;
    for (uint32_t depth = 1; call; call = skip_zones(call->caller), depth++) {
        uint32_t function = call->frame->function->index;
        key += path_step_key(depth, function);
        uint32_t child = trie_find(trie, node, function);
        if (!child && (trie_count(trie) >= callers->room ||
                       (callers->heavy && heavy_paths_class(callers->heavy, key) == PATH_LIGHT)))
            break;
        node = child ?: trie_add(trie, node, function);
    }
    if (call)
        builder_add_gap(&callers->builder, node, weight);
    else
        weights_add(callers->builder.weights, node, weight);
}

static void callers_take(struct callers *callers, const struct stack *stack, uint64_t weight)
{
    const struct stack *outermost = NULL;
    for (stack = skip_zones(stack); stack; stack = skip_zones(stack->caller)) {
        if (g_str_equal(stack->frame->function->name, callers->name))
            outermost = stack;
    }
    if (outermost)
        callers->add(callers, outermost, weight);
}

static void callers_take_sample(void *state, const struct sample_event *sample)
{
    if (sample->state == SAMPLE_CPU && sample->weight_ns > 0)
        callers_take(state, sample->stack, sample->weight_ns);
}

static bool callers_read(struct callers *callers, const struct callers_question *question,
                         GError **error)
{
    const struct profile *profile = question->profile;
    struct visitor visitor = {callers, .sample = callers_take_sample, .takes_passing_stacks = true};
    if (profile->passing_count > 0)
        return recording_read(question->recording, question->filter, &visitor, error);
    for (guint i = 0; i < profile->weights->len; i++) {
        if (weight_at(profile->weights, i) > 0)
            callers_take(callers, profile->recording->stacks->pdata[i],
                         weight_at(profile->weights, i));
    }
    return true;
}

static bool callers_read_heavy(struct callers *callers, const struct callers_question *question,
                               GError **error)
{
    /* The rest is for their gaps, and for light paths that pass for heavy. */
    size_t count = callers->room / 4;
    builder_clear(&callers->builder);
    callers->builder = builder_start(question->recording);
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
    struct callers callers = {question->name, question->room, builder_start(question->recording),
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

struct visit {
    uint32_t row; /* plus 1 */
    uint32_t end; /* of its last outermost node, inside which its nodes are recursion */
};

static struct function_weight *row_of(GArray *weights, struct visit *visit,
                                      const struct function *function)
{
    if (visit->row == 0)
        visit->row =
            g_array_append_vals(weights, &(struct function_weight){function, 0, 0}, 1)->len;
    return &g_array_index(weights, struct function_weight, visit->row - 1);
}

static void add_passing_weights(GArray *weights, struct visit *visits,
                                const struct profile *profile, bool is_by_name)
{
    const struct passing_weight *all = passing_weights(profile);
    for (guint i = 0; i < profile->recording->functions->len; i++) {
        const struct function *function = profile->recording->functions->pdata[i];
        if (all[i].self == 0 && (all[i].total == 0 || function->kind == FUNCTION_CUT))
            continue;
        struct function_weight *row =
            row_of(weights, &visits[is_by_name ? all[i].namesake : i], function);
        row->self += all[i].self;
        row->total += is_by_name ? all[i].total_of_name : all[i].total;
    }
}

/* In the order of the tree, which a stable sort keeps among equals: callers before callees. */
static GArray *weigh_functions(const struct call_tree *tree, bool is_by_name)
{
    g_autofree struct visit *visits = g_new0(struct visit, tree->recording->functions->len);
    GArray *weights = g_array_new(false, true, sizeof(struct function_weight));
    const struct passing_weight *names = is_by_name ? passing_weights(tree->profile) : NULL;
    for (uint32_t i = 1; i < tree->node_count; i++) {
        const struct call_node *node = &tree->nodes[i];
        const struct function *function = node->function;
        if (function == &CALL_GAP || (function->kind == FUNCTION_CUT && node->self == 0))
            continue;
        struct visit *visit = &visits[names ? names[function->index].namesake : function->index];
        struct function_weight *row = row_of(weights, visit, function);
        row->self += node->self;
        if (i >= visit->end) {
            row->total += node->total;
            visit->end = node->end;
        }
    }
    if (tree->profile->passing_count > 0)
        add_passing_weights(weights, visits, tree->profile, is_by_name);
    return weights;
}

GArray *functions_rank(const struct call_tree *tree, enum function_order order)
{
    GArray *weights = weigh_functions(tree, false);
    g_array_sort(weights, order == FUNCTIONS_BY_SELF ? compare_by_self : compare_by_total);
    return weights;
}

GArray *functions_weigh_by_name(const struct call_tree *tree)
{
    return weigh_functions(tree, true);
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
        if (caller && caller != callee && callee != &CALL_GAP &&
            totals[callee->index] <= totals[caller->index] &&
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
