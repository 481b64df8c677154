#include "tool/fleet/highlights.h"

static const struct column SLOWEST_COLUMNS[] = {
    {"Took", COLUMN_NUMBER}, {"Began", COLUMN_NUMBER}, {"Context", COLUMN_NUMBER},
    {"PID", COLUMN_NUMBER},  {"Host", COLUMN_TEXT},    {"Service", COLUMN_TEXT},
    {"Thread", COLUMN_TEXT}, {"Zone", COLUMN_TEXT},    {0},
};

/* A # in front marks a number. */
static const char *const SLOWEST_KEYS[] = {"#start_unix_ns", "#duration_ns", "zone",
                                           "host",           "service",      "#pid",
                                           "thread",         "#context",     NULL};
static const char *const INCIDENT_KEYS[] = {"#unix_s", "kind", "host", "service",
                                            "#pid",    "text", "path", NULL};

static int64_t number_of(const char *text)
{
    return g_ascii_strtoll(text, NULL, 10);
}

static void print_highlights(const struct report *report, struct page *page)
{
    const struct highlights *highlights = report->extra;
    size_t shown = section_begin(report, page, "The slowest instances", highlights->slowest->len);
    struct table *table = table_new(SLOWEST_COLUMNS);
    for (size_t i = 0; i < shown; i++) {
        char **row = highlights->slowest->pdata[i];
        TABLE_ADD(table, text_duration(number_of(row[1])).text,
                  text_date(number_of(row[0]) / 1000000000).text,
                  g_str_equal(row[7], "0") ? "" : row[7], row[5], row[3], row[4], row[6], row[2]);
    }
    table_finish(table, page);

    shown = section_begin(report, page, "The latest incidents", highlights->incidents->len);
    for (size_t i = 0; i < shown; i++) {
        char **row = highlights->incidents->pdata[i];
        g_autofree char *lead = g_strdup_printf("  %s  ", text_date(number_of(row[0])).text);
        page_print(page, lead, "%s of %s on %s: %s%s%s", row[1], row[3], row[2], row[5],
                   *row[6] ? ". See " : "", row[6]);
    }
}

static void put_rows(struct json *json, const char *name, const GPtrArray *rows,
                     const char *const *keys)
{
    json_put_array(json, name);
    for (guint i = 0; i < rows->len; i++) {
        char **row = rows->pdata[i];
        json_begin_object(json);
        for (size_t column = 0; keys[column]; column++) {
            if (*keys[column] == '#')
                json_put_uint(json, keys[column] + 1, g_ascii_strtoull(row[column], NULL, 10));
            else
                json_put_string(json, keys[column], row[column]);
        }
        json_end_object(json);
    }
    json_end_array(json);
}

static void write_highlights(const struct report *report, struct json *json)
{
    const struct highlights *highlights = report->extra;
    json_put_uint(json, "process_count", report->summary->recording->summed_processes);
    put_rows(json, "slowest", highlights->slowest, SLOWEST_KEYS);
    put_rows(json, "incidents", highlights->incidents, INCIDENT_KEYS);
}

const struct report_section REPORT_HIGHLIGHTS = {0, print_highlights, write_highlights};
