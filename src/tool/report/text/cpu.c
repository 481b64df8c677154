/* The sections on CPU time: functions, source lines, the call tree and callers. */
#include "tool/report/text/attribution.h"
#include "tool/report/text/section.h"

/* The hottest functions. */

static const struct column FUNCTION_COLUMNS[] = {
    {"Self", COLUMN_NUMBER}, {"Time", COLUMN_NUMBER},   {"Total", COLUMN_NUMBER},
    {"Module", COLUMN_TEXT}, {"Function", COLUMN_CODE}, {0},
};

static const struct column FUNCTION_COLUMNS_BY_TOTAL[] = {
    {"Total", COLUMN_NUMBER}, {"Time", COLUMN_NUMBER},   {"Self", COLUMN_NUMBER},
    {"Module", COLUMN_TEXT},  {"Function", COLUMN_CODE}, {0},
};

static void print_ranking(const struct report *report, struct page *page, enum function_order order)
{
    bool by_self = order == FUNCTIONS_BY_SELF;
    /* Or the few rows would all go to main() and its like. */
    bool drops_links = !by_self && report->detail == DETAIL_OVERVIEW;
    g_autoptr(GArray) weights = functions_rank_own(report->summary->cpu_tree, order, drops_links);
    const char *title = by_self ? "Functions by self time" : "Functions by total time";
    if (drops_links)
        title = "Functions by total time, without those that only call one other";
    size_t count = weights->len;
    size_t shown = section_begin(report, page, title, count);
    struct table *table = table_new(by_self ? FUNCTION_COLUMNS : FUNCTION_COLUMNS_BY_TOTAL);
    for (size_t i = 0; i < shown; i++) {
        const struct own_weight *row = &g_array_index(weights, struct own_weight, i);
        uint64_t ranked_ns = by_self ? row->own : row->total;
        g_autofree char *remark = by_self ? own_function_remark(row, false) : NULL;
        TABLE_ADD_REMARKED(table, remark, cell_cpu_share(report, ranked_ns).text,
                           text_duration(ranked_ns).text,
                           cell_cpu_share(report, by_self ? row->total : row->own).text,
                           cell_module(row->function), row->function->name);
    }
    section_end(report, page, table, count);
}

static void print_functions(const struct report *report, struct page *page)
{
    if (report->detail == DETAIL_OVERVIEW) {
        print_ranking(report, page, FUNCTIONS_BY_SELF);
        print_ranking(report, page, FUNCTIONS_BY_TOTAL);
    } else {
        print_ranking(report, page, report->order);
    }
}

static void write_functions(const struct report *report, struct json *json)
{
    g_autoptr(GArray) weights = functions_rank(report->summary->cpu_tree, report->order);
    struct function_keys keys = function_keys_new(report->summary->cpu);
    json_put_array(json, "functions");
    for (size_t i = 0; i < MIN(weights->len, report->limit); i++) {
        const struct function_weight *row = &g_array_index(weights, struct function_weight, i);
        json_begin_object(json);
        keys_of_function(json, row->function);
        json_put_string(json, "file", row->function->file);
        json_put_uint(json, "self_ns", row->self);
        json_put_uint(json, "total_ns", row->total);
        function_keys_put(&keys, json, row->function);
        json_end_object(json);
    }
    json_end_array(json);
    function_keys_clear(&keys);
}

const struct report_section REPORT_FUNCTIONS = {SUMMARY_CPU, print_functions, write_functions};

/* The hottest source lines. */

static const struct column LINE_COLUMNS[] = {
    {"Self", COLUMN_NUMBER},
    {"Time", COLUMN_NUMBER},
    {"Line", COLUMN_LINE},
    {"Function", COLUMN_CODE},
    {0},
};

/* The user's function, and the library code that has most of the line's time. */
static char *cell_line_function(const struct attribution_sum *line)
{
    const char *user = line->key.user.function->name;
    if (line->key.host != line->key.user.function)
        return g_strdup_printf("%s, in %s", user, line->key.host->name);
    if (line->part_weight <= line->weight / 2)
        return g_strdup(user);
    return g_strdup_printf("%s, %sin inlined %s", user,
                           line->part_weight < line->weight ? "mostly " : "",
                           line->part.inlined->name);
}

static void print_lines(const struct report *report, struct page *page)
{
    g_autoptr(GArray) lines =
        profile_sum_attributions(report->summary->cpu, BY_HOST | BY_USER_LINE);
    size_t shown = section_begin(report, page, "Lines by self time", lines->len);
    struct table *table = table_new(LINE_COLUMNS);
    bool lacks_lines = false;
    for (size_t i = 0; i < shown; i++) {
        const struct attribution_sum *line = &g_array_index(lines, struct attribution_sum, i);
        g_autofree char *place = cell_line(line->key.user.file, line->key.user.line);
        g_autofree char *function = cell_line_function(line);
        TABLE_ADD(table, cell_cpu_share(report, line->weight).text,
                  text_duration(line->weight).text, place, function);
        lacks_lines |= !line->key.user.file;
    }
    section_end(report, page, table, lines->len);
    if (lacks_lines)
        page_print(page, "  ", "%s", missing_lines_advice(report->summary->recording));
}

static void write_lines(const struct report *report, struct json *json)
{
    g_autoptr(GArray) lines = profile_rank_lines(report->summary->cpu);
    g_autoptr(GArray) sums = profile_sum_attributions(report->summary->cpu, BY_LEAF_LINE);
    g_autoptr(GHashTable) by_leaf = attribution_sums_index(sums);
    json_put_array(json, "lines");
    for (size_t i = 0; i < MIN(lines->len, report->limit); i++) {
        const struct line_weight *line = &g_array_index(lines, struct line_weight, i);
        json_begin_object(json);
        keys_of_function(json, line->function);
        json_put_string(json, "file", line->file);
        json_put_uint_or_null(json, "line", line->file != NULL, line->line);
        json_put_uint(json, "self_ns", line->self);
        struct attribution key = {.leaf = {line->function, line->file, line->line}};
        keys_of_user(json, g_hash_table_lookup(by_leaf, &key));
        json_end_object(json);
    }
    json_end_array(json);
}

const struct report_section REPORT_LINES = {SUMMARY_CPU, print_lines, write_lines};

/* The call tree, and the tree of a function's callers.
 *
 * Text is indented only where the tree branches, and a function that calls itself takes one line,
 * so a stack of hundreds of frames still fits.
 */

enum {
    SHOWN_SITES = 3,
    MAX_GUIDES = 12 /* deeper branches start again from the left, after their level */
};

static const struct column TREE_COLUMNS[] = {
    {"Total", COLUMN_NUMBER},   {"Time", COLUMN_NUMBER},   {"Self", COLUMN_NUMBER},
    {"Called at", COLUMN_LINE}, {"Function", COLUMN_CODE}, {0},
};

static const struct column CALLERS_COLUMNS[] = {
    {"Total", COLUMN_NUMBER},  {"Time", COLUMN_NUMBER},   {"Self", COLUMN_NUMBER},
    {"Calls at", COLUMN_LINE}, {"Function", COLUMN_CODE}, {0},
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

/* "main.c:40,12", heaviest first, and "…" for any time that those lines do not account for. */
static char *cell_sites(const struct call_sites *sites, uint32_t node, uint64_t total)
{
    size_t count;
    const struct call_site *site = call_sites_of(sites, node, &count);
    GString *text = g_string_new(NULL);
    for (size_t i = 0; i < MIN(count, SHOWN_SITES) && site[i].file == site->file; i++) {
        g_autofree char *line =
            i == 0 ? cell_line(site->file, site->line) : g_strdup_printf(",%u", site[i].line);
        g_string_append(text, line);
        total -= site[i].weight;
    }
    return g_string_free(g_string_append(text, count > 0 && total > 0 ? ",…" : ""), false);
}

static void write_sites(struct json *json, const struct call_sites *sites, uint32_t node)
{
    size_t count;
    const struct call_site *site = call_sites_of(sites, node, &count);
    json_put_array(json, "call_sites");
    for (size_t i = 0; i < count; i++) {
        json_begin_object(json);
        json_put_string(json, "file", site[i].file);
        json_put_uint(json, "line", site[i].line);
        json_put_uint(json, "total_ns", site[i].weight);
        json_end_object(json);
    }
    json_end_array(json);
}

static void print_nodes(const struct report *report, struct page *page,
                        const struct call_tree *whole, const struct call_sites *sites)
{
    bool has_self = whole->profile != NULL;
    struct pruned_tree tree = prune(whole, report->min_percent);
    struct table *table = table_new(has_self ? TREE_COLUMNS : CALLERS_COLUMNS);
    g_autoptr(GArray) branches = g_array_new(false, false, sizeof(uint32_t));
    for (uint32_t i = next_shown(&tree, 0); i < tree.node_count; i = next_shown(&tree, i)) {
        const struct call_node *node = &tree.nodes[i];
        g_autoptr(GString) label = draw_guides(&tree, branches, i);
        g_string_append(label, node->function->name);
        g_autofree char *lines = cell_sites(sites, i, node->total);
        uint64_t self = node->self;
        while (only_calls_itself(&tree, i))
            self += tree.nodes[++i].self;
        if (tree.nodes[i].depth > node->depth)
            g_string_append_printf(label, " (%u deep)", tree.nodes[i].depth - node->depth + 1);
        TABLE_ADD(table, cell_cpu_share(report, node->total).text, text_duration(node->total).text,
                  has_self ? cell_cpu_share(report, self).text : "", lines, label->str);
    }
    table_finish(table, page);
    if (tree.node_count > 1 && report->min_percent > 0)
        page_print(page, "  ", "Branches under %g%% of this tree are left out (--min-percent).",
                   report->min_percent);
    uint64_t left_out_ns = call_tree_left_out(whole);
    if (left_out_ns > 0)
        page_print(page, "  ", "Paths too rare to keep in memory end in %s: %s in all.",
                   CALL_GAP.name, text_duration((int64_t)left_out_ns).text);
}

/* A flat array in the tree's order, because parsers refuse nesting as deep as a stack can be. */
static void write_nodes(const struct report *report, struct json *json,
                        const struct call_tree *whole, const struct call_sites *sites)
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
        if (whole->profile)
            json_put_uint(json, "self_ns", node->self);
        json_put_uint(json, "total_ns", node->total);
        write_sites(json, sites, i);
        json_end_object(json);
    }
    json_end_array(json);
}

static void print_tree(const struct report *report, struct page *page)
{
    const struct call_tree *tree = report->recounted ?: report->summary->cpu_tree;
    section_begin(report, page, "Call tree, each function above what it calls",
                  tree->node_count - 1);
    struct call_sites *sites = tree->sites ? NULL : call_tree_find_sites(tree);
    print_nodes(report, page, tree, tree->sites ?: sites);
    call_sites_free(sites);
}

static void write_tree(const struct report *report, struct json *json)
{
    const struct call_tree *tree = report->recounted ?: report->summary->cpu_tree;
    json_key(json, "tree");
    struct call_sites *sites = tree->sites ? NULL : call_tree_find_sites(tree);
    write_nodes(report, json, tree, tree->sites ?: sites);
    call_sites_free(sites);
    json_put_uint(json, "tree_left_out_ns", call_tree_left_out(tree));
}

static void print_callers(const struct report *report, struct page *page)
{
    section_begin(report, page, "Callers, each function above what calls it",
                  report->callers->node_count - 1);
    print_nodes(report, page, report->callers, report->callers->sites);
}

static void write_callers(const struct report *report, struct json *json)
{
    json_key(json, "callers");
    write_nodes(report, json, report->callers, report->callers->sites);
    json_put_uint(json, "callers_left_out_ns", call_tree_left_out(report->callers));
}

const struct report_section REPORT_TREE = {SUMMARY_CPU, print_tree, write_tree};
const struct report_section REPORT_CALLERS = {SUMMARY_CPU, print_callers, write_callers};
