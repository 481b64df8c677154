/* The tables of totals by name. */
#include "analysis/query/table.h"
#include "analysis/zones.h"

#define TOTAL_COLUMNS(X)                                                       \
    X(name, TEXT, cell_text(row->name))                                        \
    X(calls, INTEGER, cell_integer(row->calls))                                \
    X(total_ns, INTEGER, cell_integer(row->total_ns))                          \
    X(average_ns, REAL, cell_real((double)row->total_ns / (double)row->calls)) \
    X(max_ns, INTEGER, cell_integer(row->max_ns))

QUERY_TABLE(totals, struct zone_stats, TOTAL_COLUMNS,
            "Exact calls and time for each name, over the whole run.")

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
