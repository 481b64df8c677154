#include "tool/report/text/diff.h"

#include <math.h>

static const char *const SIDES[] = {"before", "after"};

static const struct column ENDING_COLUMNS[] = {
    {"Before", COLUMN_NUMBER},
    {"After", COLUMN_NUMBER},
    {"End", COLUMN_TEXT},
    {"Program", COLUMN_TEXT},
    {0},
};

static const struct column TOTAL_COLUMNS[] = {
    {"Total", COLUMN_TEXT},
    {"Before", COLUMN_NUMBER},
    {"After", COLUMN_NUMBER},
    {"Change", COLUMN_NUMBER},
    {"±", COLUMN_NUMBER},
    {"Verdict", COLUMN_TEXT},
    {0},
};

static const struct column WAIT_COLUMNS[] = {
    {"Change", COLUMN_NUMBER},
    {"±", COLUMN_NUMBER},
    {"Before", COLUMN_NUMBER},
    {"After", COLUMN_NUMBER},
    {"Kind", COLUMN_TEXT},
    {"Place", COLUMN_CODE},
    {0},
};

static const struct column HEAP_COLUMNS[] = {
    {"Live", COLUMN_NUMBER},      {"Before", COLUMN_NUMBER}, {"After", COLUMN_NUMBER},
    {"Allocated", COLUMN_NUMBER}, {"Before", COLUMN_NUMBER}, {"After", COLUMN_NUMBER},
    {"Allocator", COLUMN_TEXT},   {"Place", COLUMN_CODE},    {0},
};

static const struct column PROGRAM_COLUMNS[] = {
    {"Change", COLUMN_NUMBER}, {"±", COLUMN_NUMBER},     {"Before", COLUMN_NUMBER},
    {"After", COLUMN_NUMBER},  {"Program", COLUMN_TEXT}, {0},
};

static const struct column FUNCTION_COLUMNS[] = {
    {"Self", COLUMN_NUMBER},
    {"±", COLUMN_NUMBER},
    {"Before", COLUMN_NUMBER},
    {"After", COLUMN_NUMBER},
    {"With callees", COLUMN_NUMBER},
    {"Function", COLUMN_CODE},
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

static struct number_text cell_bytes(double bytes)
{
    return bytes > 0 ? text_bytes((uint64_t)llround(bytes)) : (struct number_text){"-"};
}

typedef struct number_text cell_maker(double amount);

static struct number_text cell_growth(const struct change *change, cell_maker *make)
{
    struct number_text cell =
        change->is_void ? (struct number_text){"?"} : (struct number_text){"same"};
    double growth = change->after - change->before;
    if (change->is_real)
        g_snprintf(cell.text, sizeof cell.text, "%c%s%s", growth > 0 ? '+' : '-',
                   make(fabs(growth)).text, change->may_be_load ? "*" : "");
    return cell;
}

static struct number_text cell_calls(double calls)
{
    struct number_text cell = text_count(llround(calls));
    if (calls < 100 && calls != round(calls))
        g_snprintf(cell.text, sizeof cell.text, "%.3g", calls);
    return cell;
}

static void add_function(struct table *table, const struct row_change *row)
{
    const struct change *self = &row->of[0];
    g_autofree char *remark = row->user ? g_strconcat("chiefly under ", row->user, NULL) : NULL;
    TABLE_ADD_REMARKED(table, remark, cell_growth(self, cell_time).text,
                       cell_time(self->margin).text, cell_time(self->before).text,
                       cell_time(self->after).text, cell_growth(&row->of[1], cell_time).text,
                       row->name);
}

static void add_zone(struct table *table, const struct row_change *row)
{
    const struct change *calls = &row->of[0];
    const struct change *mean = &row->of[1];
    const char *fate = calls->before > 0 ? "gone" : "new";
    TABLE_ADD(table,
              calls->before > 0 && calls->after > 0 ? cell_growth(mean, cell_time).text : fate,
              isnan(mean->margin) ? "?" : cell_time(mean->margin).text,
              cell_time(mean->before).text, cell_time(mean->after).text,
              cell_time((double)row->p99_ns[0]).text, cell_time((double)row->p99_ns[1]).text,
              cell_calls(calls->before).text, cell_calls(calls->after).text, row->name);
}

static void add_wait(struct table *table, const struct row_change *row)
{
    const struct change *time = &row->of[0];
    g_autofree char *kind = g_strconcat(row->detail, row->is_idle ? " (idle)" : "", NULL);
    TABLE_ADD(table, cell_growth(time, cell_time).text, cell_time(time->margin).text,
              cell_time(time->before).text, cell_time(time->after).text, kind, row->name);
}

static void add_heap_place(struct table *table, const struct row_change *row)
{
    const struct change *live = &row->of[0];
    const struct change *allocated = &row->of[1];
    TABLE_ADD(table, cell_growth(live, cell_bytes).text, cell_bytes(live->before).text,
              cell_bytes(live->after).text, cell_growth(allocated, cell_bytes).text,
              cell_bytes(allocated->before).text, cell_bytes(allocated->after).text,
              g_str_equal(row->detail, HEAP_MALLOC) ? "" : row->detail, row->name);
}

static void add_program(struct table *table, const struct row_change *row)
{
    const struct change *peak = &row->of[0];
    TABLE_ADD(table, cell_growth(peak, cell_bytes).text, cell_bytes(peak->margin).text,
              cell_bytes(peak->before).text, cell_bytes(peak->after).text, row->name);
}

static const struct {
    const char *title;
    const struct column *columns;
    void (*add)(struct table *table, const struct row_change *row);
    const char *key;
    const char *name_key;
    const char *detail_key; /* may be NULL, like the second of the next */
    const char *figure_keys[2];
} TABLES[SIDE_TABLE_COUNT] = {
    [SIDE_FUNCTIONS] = {"Functions that changed by more than noise",
                        FUNCTION_COLUMNS,
                        add_function,
                        "functions",
                        "function",
                        "module",
                        {"self_ns", "total_ns"}},
    [SIDE_ZONES] = {"Zones and totals that changed",
                    ZONE_COLUMNS,
                    add_zone,
                    "zones",
                    "name",
                    NULL,
                    {"calls", "mean_ns"}},
    [SIDE_WAITS] =
        {"Waits that changed", WAIT_COLUMNS, add_wait, "waits", "place", "kind", {"total_ns"}},
    [SIDE_HEAP] = {"Places whose heap changed",
                   HEAP_COLUMNS,
                   add_heap_place,
                   "heap",
                   "place",
                   "allocator",
                   {"live_bytes", "allocated_bytes"}},
    [SIDE_PROGRAMS] = {"Programs whose peak memory changed",
                       PROGRAM_COLUMNS,
                       add_program,
                       "programs",
                       "program",
                       NULL,
                       {"peak_resident_bytes"}},
};

/* After a new failure, "none changed" would be untrue. */
static bool table_is_shown(const struct diff *diff, enum side_table kind)
{
    if (diff->rows[kind]->len > 0 || diff->has_new_failure)
        return diff->rows[kind]->len > 0;
    if (kind == SIDE_ZONES)
        return diff->sides[0]->zones->len + diff->sides[1]->zones->len > 0;
    return kind == SIDE_FUNCTIONS && diff->has_functions;
}

static void print_rows(const struct diff *diff, enum side_table kind, const struct report *report,
                       struct page *page)
{
    const GArray *rows = diff->rows[kind];
    size_t shown = section_begin(report, page, TABLES[kind].title, rows->len);
    struct table *table = table_new(TABLES[kind].columns);
    bool has_star = false;
    for (size_t i = 0; i < shown; i++) {
        const struct row_change *row = &g_array_index(rows, struct row_change, i);
        TABLES[kind].add(table, row);
        has_star |= row->of[0].may_be_load || row->of[1].may_be_load;
    }
    section_end(report, page, table, rows->len);
    if (has_star)
        page_print(page, "  ", "* Waiting for a CPU can account for it.");
}

static const char *verdict_of(const struct change *change)
{
    if (change->is_void)
        return "not comparable";
    if (change->is_over_limit)
        return "over the limit";
    if (change->may_be_load)
        return "may be a busy machine";
    if (change->is_real)
        return "changed";
    return fabs(change->after - change->before) > change->margin ? "too small to count"
                                                                 : "within noise";
}

static void print_totals(const struct diff *diff, struct page *page)
{
    g_autofree char *basis = diff_basis_name(&diff->question);
    if (diff->question.basis != DIFF_PER_RUN)
        page_print(page, "", "Times, calls and allocated bytes are per %s.", basis);
    struct table *table = NULL;
    for (int i = 0; i < TOTAL_COUNT; i++) {
        const struct total_change *total = &diff->totals[i];
        const struct change *change = &total->change;
        if (!total->is_known || change->before + change->after == 0 ||
            (i == TOTAL_CPU && diff->question.basis == DIFF_PER_CPU_SECOND &&
             !diff->inputs[0]->has_focus))
            continue;
        table = table ?: table_new(TOTAL_COLUMNS);
        cell_maker *make = total->is_bytes ? cell_bytes : cell_time;
        g_autofree char *percent =
            change->before > 0 && !(diff->has_new_failure && change->after < change->before)
                ? g_strdup_printf("%+.1f%%", 100 * (change->after / change->before - 1))
                : NULL;
        TABLE_ADD(table, total->title, make(change->before).text, make(change->after).text,
                  percent ?: "-", make(change->margin).text, verdict_of(change));
    }
    if (table) {
        page_gap(page);
        table_finish(table, page);
    }
}

/* What comes before any figure. */
static void print_alarms(const struct diff *diff, size_t limit, struct page *page)
{
    for (guint i = 0; i < MIN(diff->endings->len, limit); i++) {
        const struct ending_change *end = &g_array_index(diff->endings, struct ending_change, i);
        if (end->is_new_failure)
            page_print(page, "New failure: ", "%s %s.", end->program, end->ending);
    }
    if (diff->has_new_failure)
        page_print(page, "", "It may have left work undone, so no decrease counts as a change.");
    for (guint i = 0; i < diff->obstacles->len; i++)
        page_print(page, "Cannot compare: ", "%s",
                   g_array_index(diff->obstacles, struct caveat, i).text);
    page_gap(page);
}

static void print_endings(const GArray *endings, const struct report *report, struct page *page)
{
    if (endings->len == 0)
        return;
    size_t shown = section_begin(report, page, "How processes ended", endings->len);
    struct table *table = table_new(ENDING_COLUMNS);
    for (size_t i = 0; i < shown; i++) {
        const struct ending_change *end = &g_array_index(endings, struct ending_change, i);
        TABLE_ADD(table, text_count(end->counts[0]).text, text_count(end->counts[1]).text,
                  end->ending, end->program);
    }
    section_end(report, page, table, endings->len);
}

static bool is_obstacle(const struct diff *diff, const char *kind)
{
    for (guint i = 0; i < diff->obstacles->len; i++) {
        if (g_str_equal(g_array_index(diff->obstacles, struct caveat, i).kind, kind))
            return true;
    }
    return false;
}

static void print_caveats(const struct diff *diff, struct page *page)
{
    for (guint i = 0, shown = 0; i < diff->caveats->len; i++) {
        const struct caveat *caveat = &g_array_index(diff->caveats, struct caveat, i);
        if (is_obstacle(diff, caveat->kind))
            continue;
        if (shown++ == 0)
            page_gap(page);
        page_print(page, "Note: ", "%s", caveat->text);
    }
}

static struct report report_of(const struct diff *diff, int side, size_t limit)
{
    return (struct report){.summary = diff->sides[side], .detail = DETAIL_FULL, .limit = limit};
}

void diff_print(const struct diff *diff, const char *const names[2], size_t limit,
                struct page *page)
{
    print_alarms(diff, limit, page);
    for (int side = 0; side < 2; side++) {
        page_print(page, side == 0 ? "Before: " : "After:  ", "%s", names[side]);
        const struct lens *lens = diff->sides[side]->recording->lens;
        g_autofree char *text = lens ? lens_describe(lens) : NULL;
        if (text)
            page_print(page, "        ", "%s%s", text,
                       lens->focus && diff->inputs[side]->names->len > 1 ? ", in the last" : "");
    }
    print_totals(diff, page);
    struct report report = report_of(diff, 1, limit);
    print_endings(diff->endings, &report, page);
    for (int kind = 0; kind < SIDE_TABLE_COUNT; kind++) {
        if (table_is_shown(diff, kind))
            print_rows(diff, kind, &report, page);
    }
    print_caveats(diff, page);
    for (int side = 0; side < 2; side++) {
        const GPtrArray *read = diff->inputs[side]->names;
        page_gap(page);
        page_print(page, "", "About %s:", (const char *)read->pdata[read->len - 1]);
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
    json_put_bool(json, "may_be_load", change->may_be_load);
    json_put_bool(json, "over_limit", change->is_over_limit);
    json_end_object(json);
}

static void write_row(const struct row_change *row, enum side_table kind, struct json *json)
{
    json_begin_object(json);
    json_put_string(json, TABLES[kind].name_key, row->name);
    if (TABLES[kind].detail_key)
        json_put_string(json, TABLES[kind].detail_key, row->detail);
    for (int column = 0; column < 2 && TABLES[kind].figure_keys[column]; column++)
        put_change(json, TABLES[kind].figure_keys[column], &row->of[column]);
    if (kind == SIDE_FUNCTIONS)
        json_put_string(json, "user_function", row->user);
    if (kind == SIDE_WAITS)
        json_put_bool(json, "idle", row->is_idle);
    if (kind == SIDE_ZONES) {
        json_put_object(json, "p99_ns");
        for (int side = 0; side < 2; side++)
            json_put_uint_or_null(json, SIDES[side], row->p99_ns[side] > 0, row->p99_ns[side]);
        json_end_object(json);
    }
    json_end_object(json);
}

static void write_rows(const struct diff *diff, size_t limit, struct json *json)
{
    for (int kind = 0; kind < SIDE_TABLE_COUNT; kind++) {
        json_put_array(json, TABLES[kind].key);
        for (size_t i = 0; i < MIN(diff->rows[kind]->len, limit); i++)
            write_row(&g_array_index(diff->rows[kind], struct row_change, i), kind, json);
        json_end_array(json);
    }
}

static void write_endings(const GArray *endings, size_t limit, struct json *json)
{
    json_put_array(json, "endings");
    for (size_t i = 0; i < MIN(endings->len, limit); i++) {
        const struct ending_change *end = &g_array_index(endings, struct ending_change, i);
        json_begin_object(json);
        json_put_string(json, "program", end->program);
        json_put_string(json, "ending", end->ending);
        for (int side = 0; side < 2; side++)
            json_put_uint(json, SIDES[side], end->counts[side]);
        json_put_bool(json, "new_failure", end->is_new_failure);
        json_end_object(json);
    }
    json_end_array(json);
}

static void put_strings(struct json *json, const char *key, const GPtrArray *strings)
{
    json_put_array(json, key);
    for (guint i = 0; i < strings->len; i++)
        json_string(json, strings->pdata[i]);
    json_end_array(json);
}

void diff_write(const struct diff *diff, const char *const names[2], size_t limit,
                struct json *json)
{
    for (int side = 0; side < 2; side++) {
        struct report report = report_of(diff, side, limit);
        json_put_object(json, SIDES[side]);
        json_put_string(json, "name", names[side]);
        put_strings(json, "recordings", diff->inputs[side]->names);
        REPORT_HEADER.write(&report, json);
        REPORT_NOTES.write(&report, json);
        json_end_object(json);
    }
    g_autofree char *basis = diff_basis_name(&diff->question);
    json_put_string(json, "per", basis);
    write_endings(diff->endings, limit, json);
    for (int i = 0; i < TOTAL_COUNT; i++) {
        if (diff->totals[i].is_known || i == TOTAL_CPU)
            put_change(json, diff->totals[i].key, &diff->totals[i].change);
        else
            json_put_null(json, diff->totals[i].key);
    }
    write_rows(diff, limit, json);
    put_strings(json, "regressions", diff->regressions);
    put_caveats(json, "obstacles", diff->obstacles);
    put_caveats(json, "caveats", diff->caveats);
}
