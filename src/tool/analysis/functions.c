/* Ranks functions, and finds the one that a user names. */
#include "tool/analysis/functions.h"

#include "tool/analysis/order.h"
#include "tool/util/text.h"

#include <string.h>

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
