/* Markers, contexts and tracks in a program that pretends to serve three requests.
 *
 *     tacho run -o markers.tacho -- ./markers
 *     tacho query markers.tacho 'select name, duration_ns, data from markers'
 */
#include <tacho.h>
#include <unistd.h>

TACHO_MARKER_TYPE(query,
                  ("Query", .category = &tacho_category_database,
                   .table_label = "{rows} rows from {sql}"),
                  TACHO_TEXT("sql", .label = "SQL", .searchable = true),
                  TACHO_U32("rows", .graph = TACHO_GRAPH_BAR, .color = TACHO_COLOR_PURPLE));

static unsigned run_query(const char *sql, unsigned user)
{
    tacho_time began = tacho_now();
    usleep(1000 * user);
    unsigned rows = 10 * user;
    TACHO_MARK_DATA_WITH("select", (.since = began, .stack = TACHO_STACK_FULL), query, sql, rows);
    return rows;
}

static void serve(unsigned user)
{
    /* Every zone, marker and sample from here on belongs to this request. */
    TACHO_ZONE_WITH("request", (.context = 1000 + user));

    TACHO_MARK_PRINTF("cache miss", "user %u", user);
    unsigned rows = run_query("select * from orders", user);
    TACHO_COUNTER_WITH("sent", (.format = TACHO_FORMAT_BYTES), rows * 128);
}

int main(void)
{
    TACHO_MARK_WITH("serving", (.phase = TACHO_PHASE_START));
    for (unsigned user = 1; user <= 3; user++) {
        TACHO_GAUGE("waiting", 3 - user);
        serve(user);
    }
    TACHO_MARK_WITH("serving", (.phase = TACHO_PHASE_END));
    return 0;
}
