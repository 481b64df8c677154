/* Zones by name: those that ended, and apart from them those that had not. */
#include "tool/report/text/section.h"

static const struct column COLUMNS[] = {
    {"Total", COLUMN_NUMBER},    {"Calls", COLUMN_NUMBER},
    {"Recorded", COLUMN_NUMBER}, {"p50", COLUMN_NUMBER},
    {"p99", COLUMN_NUMBER},      {"Max", COLUMN_NUMBER},
    {"Zone", COLUMN_TEXT},       {0},
};

static const struct column OPEN_COLUMNS[] = {
    {"Longest", COLUMN_NUMBER},
    {"Open", COLUMN_NUMBER},
    {"Zone", COLUMN_TEXT},
    {0},
};

static struct number_text cell_percentile(struct zone_stats *zone, double percent)
{
    if (zone_stats_percentile_calls(zone) == 0)
        return (struct number_text){"-"};
    return text_duration(zone_stats_percentile(zone, percent));
}

static void print_ended(const struct report *report, struct page *page, const GPtrArray *zones)
{
    size_t shown = section_begin(report, page, "Zones by total time", zones->len);
    bool has_subset = false;
    for (size_t i = 0; i < shown; i++)
        has_subset |= zone_stats_is_subset(zones->pdata[i]);

    struct table *table = table_new(COLUMNS);
    for (size_t i = 0; i < shown; i++) {
        struct zone_stats *zone = zones->pdata[i];
        TABLE_ADD(table, text_duration(zone->total_ns).text, text_count(zone->calls).text,
                  has_subset ? text_count(zone_stats_percentile_calls(zone)).text : "",
                  cell_percentile(zone, 50).text, cell_percentile(zone, 99).text,
                  text_duration(zone->max_ns).text, zone->name);
    }
    section_end(report, page, table, zones->len);
}

static void print_open(const struct report *report, struct page *page, const GPtrArray *zones)
{
    size_t shown = section_begin(report, page, "Zones that had not ended", zones->len);
    struct table *table = table_new(OPEN_COLUMNS);
    for (size_t i = 0; i < shown; i++) {
        const struct zone_stats *zone = zones->pdata[i];
        TABLE_ADD(table, text_duration(zone->open_max_ns).text, text_count(zone->open_count).text,
                  zone->name);
    }
    section_end(report, page, table, zones->len);
}

static void print_zones(const struct report *report, struct page *page)
{
    g_autoptr(GPtrArray) ended = g_ptr_array_new();
    g_autoptr(GPtrArray) open = g_ptr_array_new();
    for (guint i = 0; i < report->summary->zones->len; i++) {
        struct zone_stats *zone = &g_array_index(report->summary->zones, struct zone_stats, i);
        if (zone->calls > 0)
            g_ptr_array_add(ended, zone);
        if (zone->open_count > 0)
            g_ptr_array_add(open, zone);
    }
    print_ended(report, page, ended);
    if (open->len > 0)
        print_open(report, page, open);
}

static void write_zone(struct zone_stats *zone, struct json *json)
{
    struct histogram *recorded = &zone->recorded_ns;
    uint64_t ranked = zone_stats_percentile_calls(zone);
    json_begin_object(json);
    json_put_string(json, "name", zone->name);
    json_put_uint(json, "calls", zone->calls);
    json_put_uint(json, "total_ns", zone->total_ns);
    json_put_uint_or_null(json, "max_ns", zone->calls > 0, zone->max_ns);
    json_put_uint(json, "recorded_calls", recorded->count);
    json_put_uint(json, "percentile_calls", ranked);
    json_put_uint_or_null(json, "p50_ns", ranked > 0, zone_stats_percentile(zone, 50));
    json_put_uint_or_null(json, "p99_ns", ranked > 0, zone_stats_percentile(zone, 99));
    json_put_bool(json, "percentiles_rounded",
                  zone_stats_uses_histogram(zone) || !histogram_is_exact(recorded));
    json_put_uint(json, "open_calls", zone->open_count);
    json_put_uint_or_null(json, "open_max_ns", zone->open_count > 0, zone->open_max_ns);
    json_end_object(json);
}

static void write_zones(const struct report *report, struct json *json)
{
    GArray *zones = report->summary->zones;
    json_put_array(json, "zones");
    for (size_t i = 0; i < MIN(zones->len, report->limit); i++)
        write_zone(&g_array_index(zones, struct zone_stats, i), json);
    json_end_array(json);
}

const struct report_section REPORT_ZONES = {SUMMARY_ZONES, print_zones, write_zones};
