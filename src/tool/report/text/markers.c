/* Markers by name, most frequent first. */
#include "tool/report/text/section.h"

static const struct column COLUMNS[] = {
    {"Count", COLUMN_NUMBER}, {"Unpaired", COLUMN_NUMBER},
    {"Total", COLUMN_NUMBER}, {"p50", COLUMN_NUMBER},
    {"p99", COLUMN_NUMBER},   {"Max", COLUMN_NUMBER},
    {"Marker", COLUMN_TEXT},  {0},
};

static struct number_text cell_length(const struct histogram *intervals, uint64_t length_ns)
{
    return intervals->count > 0 ? text_duration((int64_t)length_ns) : (struct number_text){""};
}

static void print_markers(const struct report *report, struct page *page)
{
    const GPtrArray *markers = report->summary->markers.names;
    size_t shown = section_begin(report, page, "Markers", markers->len);
    struct table *table = table_new(COLUMNS);
    for (size_t i = 0; i < shown; i++) {
        struct marker_stats *marker = markers->pdata[i];
        struct histogram *intervals = &marker->intervals_ns;
        TABLE_ADD(table, text_count(marker->count).text,
                  marker->unpaired_count > 0 ? text_count(marker->unpaired_count).text : "",
                  cell_length(intervals, intervals->sum).text,
                  cell_length(intervals, histogram_percentile(intervals, 50)).text,
                  cell_length(intervals, histogram_percentile(intervals, 99)).text,
                  cell_length(intervals, intervals->max).text, marker->name);
    }
    section_end(report, page, table, markers->len);
}

static void write_marker(struct marker_stats *marker, struct json *json)
{
    struct histogram *intervals = &marker->intervals_ns;
    bool has_any = intervals->count > 0;
    json_begin_object(json);
    json_put_string(json, "name", marker->name);
    json_put_uint(json, "count", marker->count);
    json_put_uint(json, "unpaired", marker->unpaired_count);
    json_put_uint(json, "intervals", intervals->count);
    json_put_uint_or_null(json, "total_ns", has_any, intervals->sum);
    json_put_uint_or_null(json, "p50_ns", has_any, histogram_percentile(intervals, 50));
    json_put_uint_or_null(json, "p99_ns", has_any, histogram_percentile(intervals, 99));
    json_put_uint_or_null(json, "max_ns", has_any, intervals->max);
    json_put_bool(json, "percentiles_rounded", !histogram_is_exact(intervals));
    json_end_object(json);
}

static void write_markers(const struct report *report, struct json *json)
{
    const GPtrArray *markers = report->summary->markers.names;
    json_put_array(json, "markers");
    for (size_t i = 0; i < MIN(markers->len, report->limit); i++)
        write_marker(markers->pdata[i], json);
    json_end_array(json);
}

const struct report_section REPORT_MARKERS = {SUMMARY_MARKERS, print_markers, write_markers};
