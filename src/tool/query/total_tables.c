/* The tables of totals by name. */
#include "tool/analysis/zones.h"
#include "tool/query/table.h"

/* Without records, nothing in the statistics changes when they are read. */
static struct cell cell_percentile(const struct zone_stats *zone, double percent)
{
    return CELL_IF(zone->histogram_calls > 0,
                   cell_integer(zone_stats_percentile((struct zone_stats *)zone, percent)));
}

#define TOTAL_COLUMNS(X)                                                       \
    X(name, TEXT, cell_text(row->name))                                        \
    X(calls, INTEGER, cell_integer(row->calls))                                \
    X(total_ns, INTEGER, cell_integer(row->total_ns))                          \
    X(average_ns, REAL, cell_real((double)row->total_ns / (double)row->calls)) \
    X(max_ns, INTEGER, cell_integer(row->max_ns))                              \
    X(histogram_calls, INTEGER, cell_integer(row->histogram_calls))            \
    X(p50_ns, INTEGER, cell_percentile(row, 50))                               \
    X(p90_ns, INTEGER, cell_percentile(row, 90))                               \
    X(p99_ns, INTEGER, cell_percentile(row, 99))                               \
    X(p999_ns, INTEGER, cell_percentile(row, 99.9))

QUERY_TABLE(totals, struct zone_stats, TOTAL_COLUMNS,
            "Exact calls and time for each name, over the whole run. Percentiles need a histogram: "
            "set NAME.histogram=on.")

static GArray *totals_by_name(const struct rows *rows)
{
    struct scope scope = SCOPE_ALL;
    scope.processes = rows->scope->processes;
    GArray *zones = zones_new(rows->recording);
    zones_rank(zones, rows->recording, &scope);
    return zones;
}

static bool totals_read(struct rows *rows, GError **error)
{
    (void)error;
    g_autoptr(GArray) zones = totals_by_name(rows);
    for (guint i = 0; i < zones->len; i++)
        totals_row(rows, &g_array_index(zones, struct zone_stats, i));
    return true;
}

struct named_bucket {
    const char *name;
    struct total_bucket bucket;
};

#define HISTOGRAM_COLUMNS(X)                                       \
    X(name, TEXT, cell_text(row->name))                            \
    X(duration_ns, INTEGER, cell_integer(row->bucket.duration_ns)) \
    X(calls, INTEGER, cell_integer(row->bucket.calls))

QUERY_TABLE(histograms, struct named_bucket, HISTOGRAM_COLUMNS,
            "How many calls took duration_ns, within 1%, over the whole run.")

static bool histograms_read(struct rows *rows, GError **error)
{
    (void)error;
    g_autoptr(GArray) zones = totals_by_name(rows);
    for (guint i = 0; i < zones->len; i++) {
        const struct zone_stats *zone = &g_array_index(zones, struct zone_stats, i);
        for (guint j = 0; zone->buckets && j < zone->buckets->len; j++) {
            struct named_bucket row = {zone->name,
                                       g_array_index(zone->buckets, struct total_bucket, j)};
            histograms_row(rows, &row);
        }
    }
    return true;
}
