#include "tool/report/text/diff.h"

#include <math.h>

static const char *const SIDES[] = {"before", "after"};

static const struct column FUNCTION_COLUMNS[] = {
    {"Self", COLUMN_NUMBER},
    {"±", COLUMN_NUMBER},
    {"Before", COLUMN_NUMBER},
    {"After", COLUMN_NUMBER},
    {"With callees", COLUMN_NUMBER},
    {"Function", COLUMN_TEXT},
    {0},
};

static const struct column ZONE_COLUMNS[] = {
    {"Mean", COLUMN_NUMBER},         {"±", COLUMN_NUMBER},
    {"Before", COLUMN_NUMBER},       {"After", COLUMN_NUMBER},
    {"p99 before", COLUMN_NUMBER},   {"After", COLUMN_NUMBER},
    {"Calls before", COLUMN_NUMBER}, {"After", COLUMN_NUMBER},
    {"Zone", COLUMN_TEXT},           {0},
};

static struct number_text cell_time(double time_ns)
{
    return time_ns > 0 ? text_duration(llround(time_ns)) : (struct number_text){"-"};
}

static struct number_text cell_growth(const struct change *change)
{
    struct number_text cell = {"same"};
    double growth_ns = change->after - change->before;
    if (change->is_real)
        g_snprintf(cell.text, sizeof cell.text, "%c%s", growth_ns > 0 ? '+' : '-',
                   cell_time(fabs(growth_ns)).text);
    return cell;
}

static struct number_text cell_calls(double calls)
{
    struct number_text cell = text_count(llround(calls));
    if (calls < 100 && calls != round(calls))
        g_snprintf(cell.text, sizeof cell.text, "%.3g", calls);
    return cell;
}

static void print_functions(const GArray *functions, const struct report *report, struct page *page)
{
    size_t shown = section_begin(report, page, "Functions that changed by more than sampling noise",
                                 functions->len);
    struct table *table = table_new(FUNCTION_COLUMNS);
    for (size_t i = 0; i < shown; i++) {
        const struct function_change *row = &g_array_index(functions, struct function_change, i);
        TABLE_ADD(table, cell_growth(&row->self_ns).text, cell_time(row->self_ns.margin).text,
                  cell_time(row->self_ns.before).text, cell_time(row->self_ns.after).text,
                  cell_growth(&row->total_ns).text, row->function->name);
    }
    section_end(report, page, table, functions->len);
}

static void print_zones(const GArray *zones, const struct report *report, struct page *page)
{
    size_t shown = section_begin(report, page, "Zones and totals that changed", zones->len);
    struct table *table = table_new(ZONE_COLUMNS);
    for (size_t i = 0; i < shown; i++) {
        const struct zone_change *row = &g_array_index(zones, struct zone_change, i);
        bool has_both = row->calls.before > 0 && row->calls.after > 0;
        const char *fate = row->calls.before > 0 ? "gone" : "new";
        TABLE_ADD(table, has_both ? cell_growth(&row->mean_ns).text : fate,
                  isnan(row->mean_ns.margin) ? "?" : cell_time(row->mean_ns.margin).text,
                  cell_time(row->mean_ns.before).text, cell_time(row->mean_ns.after).text,
                  cell_time((double)row->p99_ns[0]).text, cell_time((double)row->p99_ns[1]).text,
                  cell_calls(row->calls.before).text, cell_calls(row->calls.after).text, row->name);
    }
    section_end(report, page, table, zones->len);
}

static void print_cpu(const struct diff *diff, struct page *page)
{
    const struct change *cpu = &diff->cpu_ns;
    g_autofree char *basis = diff_basis_name(&diff->question);
    if (diff->question.basis != DIFF_PER_RUN)
        page_print(page, "", "Times in functions, and calls, are per %s.", basis);
    if (diff->question.basis != DIFF_PER_CPU_SECOND && cpu->before > 0)
        page_print(page, "", "CPU time went from %s to %s: %+.1f%%%s", cell_time(cpu->before).text,
                   cell_time(cpu->after).text, 100 * (cpu->after / cpu->before - 1),
                   cpu->is_real ? "" : ", which is within sampling noise");
}

static struct report report_of(const struct diff *diff, int side, size_t limit)
{
    return (struct report){.summary = diff->sides[side], .detail = DETAIL_FULL, .limit = limit};
}

void diff_print(const struct diff *diff, const char *const names[2], size_t limit,
                struct page *page)
{
    page_print(page, "Before: ", "%s", names[0]);
    page_print(page, "After:  ", "%s", names[1]);
    print_cpu(diff, page);
    struct report report = report_of(diff, 1, limit);
    print_functions(diff->functions, &report, page);
    if (diff->sides[0]->zones->len + diff->sides[1]->zones->len > 0)
        print_zones(diff->zones, &report, page);
    if (diff->caveats->len > 0)
        page_gap(page);
    for (guint i = 0; i < diff->caveats->len; i++)
        page_print(page, "Note: ", "%s", g_array_index(diff->caveats, struct caveat, i).text);
    for (int side = 0; side < 2; side++) {
        page_gap(page);
        page_print(page, "", "About %s:", names[side]);
        page->has_text = false;
        report = report_of(diff, side, limit);
        REPORT_NOTES.print(&report, page);
    }
}

static void put_change(struct json *json, const char *key, const struct change *change)
{
    json_put_object(json, key);
    json_put_double(json, "before", change->before);
    json_put_double(json, "after", change->after);
    json_put_double(json, "margin", change->margin);
    json_put_bool(json, "changed", change->is_real);
    json_end_object(json);
}

static void write_rows(const struct diff *diff, size_t limit, struct json *json)
{
    json_put_array(json, "functions");
    for (size_t i = 0; i < MIN(diff->functions->len, limit); i++) {
        const struct function_change *row =
            &g_array_index(diff->functions, struct function_change, i);
        json_begin_object(json);
        keys_of_function(json, row->function);
        put_change(json, "self_ns", &row->self_ns);
        put_change(json, "total_ns", &row->total_ns);
        json_end_object(json);
    }
    json_end_array(json);
    json_put_array(json, "zones");
    for (size_t i = 0; i < MIN(diff->zones->len, limit); i++) {
        const struct zone_change *row = &g_array_index(diff->zones, struct zone_change, i);
        json_begin_object(json);
        json_put_string(json, "name", row->name);
        put_change(json, "calls", &row->calls);
        put_change(json, "mean_ns", &row->mean_ns);
        json_put_object(json, "p99_ns");
        for (int side = 0; side < 2; side++)
            json_put_uint_or_null(json, SIDES[side], row->p99_ns[side] > 0, row->p99_ns[side]);
        json_end_object(json);
        json_end_object(json);
    }
    json_end_array(json);
}

void diff_write(const struct diff *diff, const char *const names[2], size_t limit,
                struct json *json)
{
    for (int side = 0; side < 2; side++) {
        struct report report = report_of(diff, side, limit);
        json_put_object(json, SIDES[side]);
        json_put_string(json, "name", names[side]);
        REPORT_HEADER.write(&report, json);
        REPORT_NOTES.write(&report, json);
        json_end_object(json);
    }
    g_autofree char *basis = diff_basis_name(&diff->question);
    json_put_string(json, "per", basis);
    put_change(json, "cpu_ns", &diff->cpu_ns);
    write_rows(diff, limit, json);
    json_put_array(json, "regressions");
    for (guint i = 0; i < diff->regressions->len; i++)
        json_string(json, diff->regressions->pdata[i]);
    json_end_array(json);
    put_caveats(json, "caveats", diff->caveats);
}
