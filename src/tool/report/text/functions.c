/* The hottest functions. */
#include "tool/report/text/section.h"

static const struct column COLUMNS[] = {
    {"Self", COLUMN_NUMBER}, {"Time", COLUMN_NUMBER},   {"Total", COLUMN_NUMBER},
    {"Module", COLUMN_TEXT}, {"Function", COLUMN_TEXT}, {0},
};

static const struct column COLUMNS_BY_TOTAL[] = {
    {"Total", COLUMN_NUMBER}, {"Time", COLUMN_NUMBER},   {"Self", COLUMN_NUMBER},
    {"Module", COLUMN_TEXT},  {"Function", COLUMN_TEXT}, {0},
};

/* Ranked by self time, the functions that have none are a tail that says nothing. */
static size_t count_rows(const GArray *weights, enum function_order order)
{
    size_t count = weights->len;
    while (order == FUNCTIONS_BY_SELF && count > 0 &&
           g_array_index(weights, struct function_weight, count - 1).self == 0)
        count--;
    return count;
}

static void print_ranking(const struct report *report, struct page *page, enum function_order order)
{
    bool by_self = order == FUNCTIONS_BY_SELF;
    g_autoptr(GArray) weights = functions_rank(report->summary->cpu_tree, order);
    const char *title = by_self ? "Functions by self time" : "Functions by total time";
    /* Or the few rows would all go to main() and its like. */
    if (!by_self && report->detail == DETAIL_OVERVIEW) {
        functions_drop_links(weights, report->summary->cpu_tree);
        title = "Functions by total time, without those that only call one other";
    }
    size_t count = count_rows(weights, order);
    size_t shown = section_begin(report, page, title, count);
    struct table *table = table_new(by_self ? COLUMNS : COLUMNS_BY_TOTAL);
    for (size_t i = 0; i < shown; i++) {
        const struct function_weight *row = &g_array_index(weights, struct function_weight, i);
        uint64_t ranked_ns = by_self ? row->self : row->total;
        TABLE_ADD(table, cell_cpu_share(report, ranked_ns).text, text_duration(ranked_ns).text,
                  cell_cpu_share(report, by_self ? row->total : row->self).text,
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
    json_put_array(json, "functions");
    for (size_t i = 0; i < MIN(weights->len, report->limit); i++) {
        const struct function_weight *row = &g_array_index(weights, struct function_weight, i);
        json_begin_object(json);
        keys_of_function(json, row->function);
        json_put_string(json, "file", row->function->file);
        json_put_uint(json, "self_ns", row->self);
        json_put_uint(json, "total_ns", row->total);
        json_end_object(json);
    }
    json_end_array(json);
}

const struct report_section REPORT_FUNCTIONS = {SUMMARY_CPU, print_functions, write_functions};
