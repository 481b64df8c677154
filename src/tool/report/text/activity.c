/* Lays out an activity as tables and as JSON. */
#include "tool/report/text/activity.h"

#include "tool/report/text/attribution.h"
#include "tool/report/text/section.h"

enum {
    REMARK_MIN_COLUMNS = 120, /* a narrower screen has room for a line, but not for a second name */
    TABLE_COUNT = 3,
    FIXED_LINES = 2 + 2 * TABLE_COUNT, /* the heading, and a gap and titles for each table */
};

static const struct column THREAD_COLUMNS[] = {{"CPU", COLUMN_NUMBER},
                                               {"TID", COLUMN_NUMBER},
                                               {"Thread", COLUMN_TEXT},
                                               {"Inside", COLUMN_TEXT},
                                               {0}};

static const struct column FUNCTION_COLUMNS[] = {{"Self", COLUMN_NUMBER},
                                                 {"Total", COLUMN_NUMBER},
                                                 {"Module", COLUMN_TEXT},
                                                 {"Function", COLUMN_CODE},
                                                 {0}};

static const struct column ZONE_COLUMNS[] = {
    {"Calls/s", COLUMN_NUMBER}, {"Mean", COLUMN_NUMBER},
    {"p50", COLUMN_NUMBER},     {"p99", COLUMN_NUMBER},
    {"Max", COLUMN_NUMBER},     {"Recorded", COLUMN_NUMBER},
    {"Zone", COLUMN_TEXT},      {0}};

static struct number_text cell_percent(double percent)
{
    struct number_text cell;
    g_snprintf(cell.text, sizeof cell.text, "%.0f%%", percent);
    return cell;
}

static struct number_text cell_cpu(const struct activity *activity, double percent)
{
    return activity->knows_cpu ? cell_percent(percent) : (struct number_text){"-"};
}

static double percent_of_core(const struct activity *activity, uint64_t cpu_ns)
{
    return 100.0 * cpu_ns / activity->interval_ns;
}

static double calls_per_second(const struct activity *activity, const struct zone_activity *zone)
{
    return 1e9 * zone->calls / activity->interval_ns;
}

static void print_heading(const struct activity *activity, struct page *page)
{
    const struct process *process = activity->process;
    g_autofree char *command = g_strdup_printf("%u  %s", process->pid, process->command);
    g_autofree char *cut = text_cut(command, page->columns);
    page_print(page, "", "%s", cut);
    g_autofree char *spread = g_strdup_printf(" in %u processes", activity->process_count);
    page_print(page, "", "Up %s. In the last %s: CPU %s, %s thread%s%s. Lost so far: %s.",
               text_duration(activity->age_ns).text, text_duration(activity->interval_ns).text,
               cell_cpu(activity, activity->cpu_percent).text,
               text_count(activity->threads->len).text, activity->threads->len == 1 ? "" : "s",
               activity->process_count > 1 ? spread : "", text_count(activity->lost_records).text);
}

static void add_thread(const struct activity *activity, size_t i, struct table *table)
{
    const struct thread_activity *row =
        &g_array_index(activity->threads, struct thread_activity, i);
    g_autofree char *tid = row->thread->tid ? g_strdup_printf("%u", row->thread->tid) : NULL;
    TABLE_ADD(table, cell_cpu(activity, row->cpu_percent).text, tid ?: "-", row->thread->name,
              row->zones ?: "");
}

/* The screen's lines are counted, so a remark cannot have one of its own. */
static void add_function_row(const struct activity *activity, size_t i, struct table *table,
                             bool is_brief)
{
    const struct own_weight *row = &g_array_index(activity->own_functions, struct own_weight, i);
    g_autofree char *remark = own_function_remark(row, is_brief);
    g_autofree char *name = g_strjoin(", ", row->function->name, remark, NULL);
    TABLE_ADD(table, cell_percent(percent_of_core(activity, row->own)).text,
              cell_percent(percent_of_core(activity, row->total)).text, cell_module(row->function),
              name);
}

static void add_function(const struct activity *activity, size_t i, struct table *table)
{
    add_function_row(activity, i, table, false);
}

static void add_function_briefly(const struct activity *activity, size_t i, struct table *table)
{
    add_function_row(activity, i, table, true);
}

static struct number_text cell_percentile(struct histogram *recorded_ns, double percent)
{
    return recorded_ns->count > 0 ? text_duration(histogram_percentile(recorded_ns, percent))
                                  : (struct number_text){"-"};
}

static void add_zone(const struct activity *activity, size_t i, struct table *table)
{
    const struct zone_activity *zone = &g_array_index(activity->zones, struct zone_activity, i);
    struct histogram *recorded_ns = &zone->stats->recorded_ns;
    double rate = calls_per_second(activity, zone);
    struct number_text calls = text_count((uint64_t)(rate + 0.5));
    if (rate > 0 && rate < 10)
        g_snprintf(calls.text, sizeof calls.text, "%.1f", rate);
    double share = 100.0 * recorded_ns->count / MAX(zone->calls, 1);
    TABLE_ADD(table, calls.text,
              zone->calls ? text_duration(zone->total_ns / zone->calls).text : "-",
              cell_percentile(recorded_ns, 50).text, cell_percentile(recorded_ns, 99).text,
              recorded_ns->count ? text_duration(recorded_ns->max).text : "-",
              zone->calls ? cell_percent(MIN(share, 100)).text : "-", zone->stats->name);
}

void activity_print(const struct activity *activity, struct page *page, size_t lines)
{
    struct {
        const struct column *columns;
        void (*add)(const struct activity *activity, size_t i, struct table *table);
        size_t count;
        size_t shown;
    } tables[TABLE_COUNT] = {
        {THREAD_COLUMNS, add_thread, activity->threads->len, 0},
        {ZONE_COLUMNS, add_zone, activity->zones->len, 0},
        {FUNCTION_COLUMNS, page->columns < REMARK_MIN_COLUMNS ? add_function_briefly : add_function,
         activity->own_functions->len, 0},
    };
    size_t rows = MAX(lines, FIXED_LINES + TABLE_COUNT) - FIXED_LINES;
    for (size_t turn = 0, end = rows * TABLE_COUNT; turn < end && rows > 0; turn++) {
        size_t t = turn % TABLE_COUNT;
        bool has_more = tables[t].shown < tables[t].count;
        tables[t].shown += has_more;
        rows -= has_more;
    }

    print_heading(activity, page);
    for (size_t t = 0; t < TABLE_COUNT; t++) {
        if (tables[t].shown == 0)
            continue;
        struct table *table = table_new(tables[t].columns);
        for (size_t i = 0; i < tables[t].shown; i++)
            tables[t].add(activity, i, table);
        page_gap(page);
        table_finish(table, page);
    }
}

static void write_zone(const struct activity *activity, const struct zone_activity *zone,
                       struct json *json)
{
    struct histogram *recorded_ns = &zone->stats->recorded_ns;
    bool has_records = recorded_ns->count > 0;
    json_begin_object(json);
    json_put_string(json, "name", zone->stats->name);
    json_put_uint(json, "calls", zone->calls);
    json_put_double(json, "calls_per_second", calls_per_second(activity, zone));
    json_put_uint(json, "total_ns", zone->total_ns);
    json_put_uint(json, "recorded_calls", recorded_ns->count);
    json_put_uint_or_null(json, "p50_ns", has_records, histogram_percentile(recorded_ns, 50));
    json_put_uint_or_null(json, "p99_ns", has_records, histogram_percentile(recorded_ns, 99));
    json_put_uint_or_null(json, "max_ns", has_records, recorded_ns->max);
    json_end_object(json);
}

static void write_threads(const struct activity *activity, struct json *json)
{
    json_put_array(json, "threads");
    for (guint i = 0; i < activity->threads->len; i++) {
        const struct thread_activity *row =
            &g_array_index(activity->threads, struct thread_activity, i);
        json_begin_object(json);
        keys_of_thread(json, row->thread->process, row->thread);
        json_put_double(json, "cpu_percent", row->cpu_percent);
        json_put_string(json, "inside", row->zones);
        json_end_object(json);
    }
    json_end_array(json);
}

static void write_functions(const struct activity *activity, struct json *json)
{
    struct function_keys keys = function_keys_new(activity->summary->cpu);
    json_put_array(json, "functions");
    for (guint i = 0; i < activity->functions->len; i++) {
        const struct function_weight *row =
            &g_array_index(activity->functions, struct function_weight, i);
        json_begin_object(json);
        keys_of_function(json, row->function);
        json_put_uint(json, "self_ns", row->self);
        json_put_uint(json, "total_ns", row->total);
        function_keys_put(&keys, json, row->function);
        json_end_object(json);
    }
    json_end_array(json);
    function_keys_clear(&keys);
}

void activity_write(const struct activity *activity, struct json *json)
{
    json_begin_object(json);
    json_put_uint(json, "pid", activity->process->pid);
    json_put_int(json, "time_ns", activity->time_ns);
    json_put_int(json, "interval_ns", activity->interval_ns);
    json_put_double(json, "cpu_percent", activity->cpu_percent);
    json_put_uint(json, "lost_records", activity->lost_records);
    write_threads(activity, json);
    json_put_array(json, "zones");
    for (guint i = 0; i < activity->zones->len; i++)
        write_zone(activity, &g_array_index(activity->zones, struct zone_activity, i), json);
    json_end_array(json);
    write_functions(activity, json);
    json_end_object(json);
}
