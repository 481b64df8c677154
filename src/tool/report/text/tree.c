/* The call tree, and the tree of a function's callers.
 *
 * Text is indented only where the tree branches, and a function that calls itself takes one line,
 * so a stack of hundreds of frames still fits.
 */
#include "tool/report/text/section.h"

enum {
    MAX_GUIDES = 12 /* deeper branches start again from the left, after their level */
};

static const struct column COLUMNS[] = {
    {"Total", COLUMN_NUMBER},
    {"Time", COLUMN_NUMBER},
    {"Self", COLUMN_NUMBER},
    {"Function", COLUMN_TEXT},
    {0},
};

/* A tree without its light nodes. A light node's descendants and later siblings are light too. */
struct pruned_tree {
    const struct call_node *nodes;
    uint32_t node_count;
    double min_weight;
};

static struct pruned_tree prune(const struct call_tree *tree, double min_percent)
{
    return (struct pruned_tree){tree->nodes, tree->node_count,
                                tree->nodes[0].total * min_percent / 100};
}

static bool is_shown(const struct pruned_tree *tree, uint32_t node)
{
    return tree->nodes[node].total >= tree->min_weight;
}

/* Returns node_count after the last. */
static uint32_t next_shown(const struct pruned_tree *tree, uint32_t node)
{
    node++;
    while (node < tree->node_count && !is_shown(tree, node))
        node = tree->nodes[node].end;
    return node;
}

static bool has_next_sibling(const struct pruned_tree *tree, uint32_t node)
{
    uint32_t next = tree->nodes[node].end;
    return next < tree->nodes[tree->nodes[node].parent].end && is_shown(tree, next);
}

static bool is_only_child(const struct pruned_tree *tree, uint32_t node)
{
    return node == tree->nodes[node].parent + 1 && !has_next_sibling(tree, node);
}

static bool only_calls_itself(const struct pruned_tree *tree, uint32_t node)
{
    uint32_t child = node + 1;
    return child < tree->nodes[node].end && is_shown(tree, child) && is_only_child(tree, child) &&
           tree->nodes[child].function == tree->nodes[node].function;
}

/* `branches` holds the ancestors of the line before that are not only children. */
static GString *draw_guides(const struct pruned_tree *tree, GArray *branches, uint32_t node)
{
    guint level = branches->len;
    while (level > 0 && tree->nodes[g_array_index(branches, uint32_t, level - 1)].end <= node)
        level--;
    g_array_set_size(branches, level);
    if (!is_only_child(tree, node))
        g_array_append_val(branches, node);

    GString *guides = g_string_new(NULL);
    guint hidden = branches->len == 0 ? 0 : (branches->len - 1) / MAX_GUIDES * MAX_GUIDES;
    if (hidden > 0)
        g_string_printf(guides, "+%u ", hidden);
    for (guint i = hidden; i < branches->len; i++) {
        uint32_t branch = g_array_index(branches, uint32_t, i);
        if (has_next_sibling(tree, branch))
            g_string_append(guides, branch == node ? "├ " : "│ ");
        else
            g_string_append(guides, branch == node ? "└ " : "  ");
    }
    return guides;
}

static void print_nodes(const struct report *report, struct page *page,
                        const struct call_tree *whole, bool has_self)
{
    struct pruned_tree tree = prune(whole, report->min_percent);
    struct table *table = table_new(COLUMNS);
    g_autoptr(GArray) branches = g_array_new(false, false, sizeof(uint32_t));
    for (uint32_t i = next_shown(&tree, 0); i < tree.node_count; i = next_shown(&tree, i)) {
        const struct call_node *node = &tree.nodes[i];
        g_autoptr(GString) label = draw_guides(&tree, branches, i);
        g_string_append(label, node->function->name);
        uint64_t self = node->self;
        while (only_calls_itself(&tree, i))
            self += tree.nodes[++i].self;
        if (tree.nodes[i].depth > node->depth)
            g_string_append_printf(label, " (%u deep)", tree.nodes[i].depth - node->depth + 1);
        TABLE_ADD(table, cell_cpu_share(report, node->total).text, text_duration(node->total).text,
                  has_self ? cell_cpu_share(report, self).text : "", label->str);
    }
    table_finish(table, page);
    if (tree.node_count > 1 && report->min_percent > 0)
        page_print(page, "  ", "Branches under %g%% of this tree are left out (--min-percent).",
                   report->min_percent);
}

/* A flat array in the tree's order, because parsers refuse nesting as deep as a stack can be. */
static void write_nodes(const struct report *report, struct json *json,
                        const struct call_tree *whole, bool has_self)
{
    struct pruned_tree tree = prune(whole, report->min_percent);
    json_begin_array(json);
    for (uint32_t i = next_shown(&tree, 0); i < tree.node_count; i = next_shown(&tree, i)) {
        const struct call_node *node = &tree.nodes[i];
        json_begin_object(json);
        json_put_uint(json, "id", i);
        json_put_uint_or_null(json, "parent_id", node->parent != 0, node->parent);
        json_put_uint(json, "depth", node->depth - 1);
        keys_of_function(json, node->function);
        if (has_self)
            json_put_uint(json, "self_ns", node->self);
        json_put_uint(json, "total_ns", node->total);
        json_end_object(json);
    }
    json_end_array(json);
}

static void print_tree(const struct report *report, struct page *page)
{
    const struct call_tree *tree = report->summary->cpu_tree;
    section_begin(report, page, "Call tree, each function above what it calls",
                  tree->node_count - 1);
    print_nodes(report, page, tree, true);
}

static void write_tree(const struct report *report, struct json *json)
{
    json_key(json, "tree");
    write_nodes(report, json, report->summary->cpu_tree, true);
}

static void print_callers(const struct report *report, struct page *page)
{
    struct call_tree *tree = call_tree_of_callers(report->summary->cpu_tree, report->callee);
    section_begin(report, page, "Callers, each function above what calls it", tree->node_count - 1);
    print_nodes(report, page, tree, false);
    call_tree_free(tree);
}

static void write_callers(const struct report *report, struct json *json)
{
    struct call_tree *tree = call_tree_of_callers(report->summary->cpu_tree, report->callee);
    json_key(json, "callers");
    write_nodes(report, json, tree, false);
    call_tree_free(tree);
}

const struct report_section REPORT_TREE = {SUMMARY_CPU, print_tree, write_tree};
const struct report_section REPORT_CALLERS = {SUMMARY_CPU, print_callers, write_callers};
