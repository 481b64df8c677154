/* Markers by name, most frequent first. */
#include "analysis/view/view.h"

static const struct column COLUMNS[] = {{"Count", COLUMN_NUMBER}, {"Marker", COLUMN_TEXT}, {0}};

static void print_markers(const struct report *report, struct page *page)
{
    const GPtrArray *markers = report->survey->markers;
    size_t shown = section_begin(report, page, "Markers", markers->len);
    struct table *table = table_new(COLUMNS);
    for (size_t i = 0; i < shown; i++) {
        const struct marker_count *marker = markers->pdata[i];
        TABLE_ADD(table, text_count(marker->count).text, marker->name);
    }
    section_end(report, page, table, markers->len);
}

static void write_markers(const struct report *report, struct json *json)
{
    const GPtrArray *markers = report->survey->markers;
    json_put_array(json, "markers");
    for (size_t i = 0; i < MIN(markers->len, report->limit); i++) {
        const struct marker_count *marker = markers->pdata[i];
        json_begin_object(json);
        json_put_string(json, "name", marker->name);
        json_put_uint(json, "count", marker->count);
        json_end_object(json);
    }
    json_end_array(json);
}

const struct view VIEW_MARKERS = {SURVEY_MARKERS, print_markers, write_markers};
