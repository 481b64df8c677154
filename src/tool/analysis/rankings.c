/* Ranks lines and functions. Ties break by place or by the tree's order, so that the result is the
 * same every time. */
#include "tool/analysis/rankings.h"

#include "tool/analysis/order.h"
#include "tool/recording/ownership.h"

#include <string.h>

/* Returns an array by frame index. */
static uint64_t *weigh_frames(const struct profile *profile)
{
    uint64_t *weights = g_new0(uint64_t, profile->recording->frames->len);
    for (guint i = 0; i < profile->passing_leaves->len; i++)
        weights[i] = weights_at(profile->passing_leaves, i);
    for (guint i = 0; i < profile->weights->len; i++) {
        uint64_t weight = weights_at(profile->weights, i);
        const struct stack *leaf =
            weight > 0 ? stack_skip_zones(profile->recording->stacks->pdata[i]) : NULL;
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

/* Functions. */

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
    const struct passing_weight *all = profile_passing_weights(profile);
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
    const struct passing_weight *names = is_by_name ? profile_passing_weights(tree->profile) : NULL;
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

static bool is_library_function(const struct function *function)
{
    enum ownership owner = function_source_ownership(function);
    return owner == OWNER_RUNTIME || (owner == OWNER_DEPENDENCY && function->file);
}

static bool enters_library(const struct function *caller, const struct function *callee)
{
    return is_library_function(callee) && !is_library_function(caller) &&
           (caller->file || !function_is_entry(caller));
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
            tree->nodes[i].total >= totals[caller->index] * (1 - NEXT_TO_NOTHING) &&
            !has_heir[caller->index] && !enters_library(caller, callee))
            has_heir[caller->index] = true;
    }

    guint kept = 0;
    for (guint i = 0; i < weights->len; i++) {
        if (!has_heir[rows[i].function->index] || rows[i].self > rows[i].total * NEXT_TO_NOTHING)
            rows[kept++] = rows[i];
    }
    g_array_set_size(weights, kept);
}

/* By function index: whether it is the user's, or is anywhere a real function. */
static bool *find_standing_functions(const struct recording *recording)
{
    bool *stands = g_new0(bool, recording->functions->len);
    for (guint i = 0; i < recording->frames->len; i++) {
        const struct frame *frame = recording->frames->pdata[i];
        bool *known = &stands[frame->function->index];
        *known = *known || frame->inline_depth == 0 || frame_source_ownership(frame) == OWNER_USER;
    }
    return stands;
}

static const struct attribution_sum *own_sum(GHashTable *by_host, const struct function *function)
{
    static const struct attribution_sum NONE;
    return g_hash_table_lookup(by_host, &(struct attribution){.host = function}) ?: &NONE;
}

GArray *functions_rank_own(const struct call_tree *tree, enum function_order order,
                           bool drops_links)
{
    g_autoptr(GArray) sums = profile_sum_attributions(tree->profile, BY_HOST);
    g_autoptr(GHashTable) by_host = attribution_sums_index(sums);
    g_autoptr(GArray) weights = weigh_functions(tree, false);
    for (guint i = 0; i < weights->len; i++) {
        struct function_weight *row = &g_array_index(weights, struct function_weight, i);
        row->self = own_sum(by_host, row->function)->weight;
    }
    g_array_sort(weights, order == FUNCTIONS_BY_SELF ? compare_by_self : compare_by_total);
    if (drops_links)
        functions_drop_links(weights, tree);

    g_autofree bool *stands = find_standing_functions(tree->recording);
    GArray *rows = g_array_new(false, false, sizeof(struct own_weight));
    for (guint i = 0; i < weights->len; i++) {
        const struct function_weight *weight = &g_array_index(weights, struct function_weight, i);
        const struct attribution_sum *sum = own_sum(by_host, weight->function);
        struct own_weight row = {weight->function, weight->self, weight->total, sum->part,
                                 sum->part_weight};
        if (row.own > 0 || (order == FUNCTIONS_BY_TOTAL && stands[row.function->index]))
            g_array_append_val(rows, row);
    }
    return rows;
}
