/* Gauges and counters, a row for each track. */
#include "tool/report/text/section.h"

#include <math.h>

static const struct column COLUMNS[] = {
    {"Updates", COLUMN_NUMBER},
    {"Min", COLUMN_NUMBER},
    {"Max", COLUMN_NUMBER},
    {"Last", COLUMN_NUMBER},
    {"PID", COLUMN_NUMBER},
    {"Name", COLUMN_TEXT},
    {0},
};

static const double NS_IN[TACHO_FORMAT_DECIMAL + 1] = {
    [TACHO_FORMAT_DURATION] = 1e6,     [TACHO_FORMAT_TIME] = 1e6,
    [TACHO_FORMAT_SECONDS] = 1e9,      [TACHO_FORMAT_MILLISECONDS] = 1e6,
    [TACHO_FORMAT_MICROSECONDS] = 1e3, [TACHO_FORMAT_NANOSECONDS] = 1,
};

static struct number_text cell_level(const struct track_stats *track, double level)
{
    tacho_format format = track->site->type->fields[0].format;
    double size = fabs(level);
    bool is_whole = size < 0x1p62 && size == (double)(uint64_t)size;
    struct number_text cell = {"-"};
    if (isnan(level))
        return cell;
    if (NS_IN[format] > 0 && size * NS_IN[format] < 0x1p62)
        return text_duration((int64_t)(level * NS_IN[format]));
    if (format == TACHO_FORMAT_PERCENTAGE)
        g_snprintf(cell.text, sizeof cell.text, "%.4g%%", 100 * level);
    else if (is_whole)
        g_snprintf(cell.text, sizeof cell.text, "%s%s", level < 0 ? "-" : "",
                   (format == TACHO_FORMAT_BYTES ? text_bytes : text_count)((uint64_t)size).text);
    else
        g_snprintf(cell.text, sizeof cell.text, "%.6g", level);
    return cell;
}

static void print_counters(const struct report *report, struct page *page)
{
    const GPtrArray *tracks = report->summary->markers.tracks;
    size_t shown = section_begin(report, page, "Gauges and counters", tracks->len);
    struct table *table = table_new(COLUMNS);
    for (size_t i = 0; i < shown; i++) {
        const struct track_stats *track = tracks->pdata[i];
        struct number_text pid = {""};
        if (report->summary->processes->len > 1)
            g_snprintf(pid.text, sizeof pid.text, "%u", track->process->pid);
        TABLE_ADD(table, text_count(track->updates).text, cell_level(track, track->min).text,
                  cell_level(track, track->max).text, cell_level(track, track->last).text, pid.text,
                  track->site->name);
    }
    section_end(report, page, table, tracks->len);
}

static void write_counters(const struct report *report, struct json *json)
{
    const GPtrArray *tracks = report->summary->markers.tracks;
    json_put_array(json, "counters");
    for (size_t i = 0; i < MIN(tracks->len, report->limit); i++) {
        const struct track_stats *track = tracks->pdata[i];
        json_begin_object(json);
        json_put_string(json, "name", track->site->name);
        json_put_string(json, "kind", track->site->kind == SITE_GAUGE ? "gauge" : "counter");
        json_put_uint(json, "pid", track->process->pid);
        json_put_uint(json, "updates", track->updates);
        json_put_double(json, "min", track->min);
        json_put_double(json, "max", track->max);
        json_put_double(json, "last", track->last);
        json_end_object(json);
    }
    json_end_array(json);
}

const struct report_section REPORT_COUNTERS = {SUMMARY_COUNTERS, print_counters, write_counters};
