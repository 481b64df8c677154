/* The sections on what the program itself recorded: zones, markers and counters. */
#include "tool/report/text/section.h"

#include <math.h>

/* Zones by name: those that ended, and apart from them those that had not. */

static const struct column ZONE_COLUMNS[] = {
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

    struct table *table = table_new(ZONE_COLUMNS);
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

/* Markers by name, most frequent first. */

enum {
    MANY_UNENDED = 1000
};

static const struct column MARKER_COLUMNS[] = {
    {"Count", COLUMN_NUMBER}, {"Unpaired", COLUMN_NUMBER},
    {"Total", COLUMN_NUMBER}, {"p50", COLUMN_NUMBER},
    {"p99", COLUMN_NUMBER},   {"Max", COLUMN_NUMBER},
    {"Marker", COLUMN_TEXT},  {0},
};

static struct number_text cell_length(bool is_known, uint64_t length_ns)
{
    return is_known ? text_duration((int64_t)length_ns) : (struct number_text){""};
}

static bool has_percentiles(const struct marker_stats *marker)
{
    return marker->intervals_ns.count > 0 && marker->folded_names == 0;
}

static uint64_t percentile_of(struct marker_stats *marker, double percent)
{
    return has_percentiles(marker) ? histogram_percentile(&marker->intervals_ns, percent) : 0;
}

static void add_marker_row(struct table *table, struct marker_stats *marker)
{
    const struct histogram *intervals = &marker->intervals_ns;
    TABLE_ADD(table, text_count(marker->count).text,
              marker->unpaired_count > 0 ? text_count(marker->unpaired_count).text : "",
              cell_length(intervals->count > 0, intervals->sum).text,
              cell_length(has_percentiles(marker), percentile_of(marker, 50)).text,
              cell_length(has_percentiles(marker), percentile_of(marker, 99)).text,
              cell_length(intervals->count > 0, intervals->max).text, marker->name);
}

static void print_unended_hint(const struct summary *summary, struct page *page)
{
    const struct marker_names *names = summary->markers.names;
    if (names->unended_count < MANY_UNENDED)
        return;
    page_print(page, "  ", "%s starts have no end in the recording.",
               text_count(names->unended_count).text);
    page_print(page, "  ", "An end needs its start's name and, from another thread, `.thread`.");
    if (summary->recording->losses->len > 0)
        page_print(page, "  ", "Records were also lost, and ends may be among them.");
}

static void print_markers(const struct report *report, struct page *page)
{
    struct marker_names *names = report->summary->markers.names;
    size_t shown = section_begin(report, page, "Markers", names->rows->len);
    struct table *table = table_new(MARKER_COLUMNS);
    for (size_t i = 0; i < shown; i++)
        add_marker_row(table, names->rows->pdata[i]);
    if (names->other.folded_names > 0)
        add_marker_row(table, &names->other);
    section_end(report, page, table, names->rows->len);
    if (names->other.folded_names > 0)
        page_print(page, "  ", "(other) is the %s names past the %s most frequent.",
                   text_count(names->other.folded_names).text, text_count(names->rows->len).text);
    print_unended_hint(report->summary, page);
}

static void write_marker(struct marker_stats *marker, struct json *json)
{
    struct histogram *intervals = &marker->intervals_ns;
    bool has_any = intervals->count > 0;
    json_begin_object(json);
    json_put_string(json, "name", marker->name);
    if (marker->folded_names > 0)
        json_put_uint(json, "folded_names", marker->folded_names);
    json_put_uint(json, "count", marker->count);
    json_put_uint(json, "unpaired", marker->unpaired_count);
    json_put_uint(json, "intervals", intervals->count);
    json_put_uint_or_null(json, "total_ns", has_any, intervals->sum);
    json_put_uint_or_null(json, "p50_ns", has_percentiles(marker), percentile_of(marker, 50));
    json_put_uint_or_null(json, "p99_ns", has_percentiles(marker), percentile_of(marker, 99));
    json_put_uint_or_null(json, "max_ns", has_any, intervals->max);
    json_put_bool(json, "percentiles_rounded",
                  has_percentiles(marker) && !histogram_is_exact(intervals));
    json_end_object(json);
}

static void write_markers(const struct report *report, struct json *json)
{
    struct marker_names *names = report->summary->markers.names;
    json_put_array(json, "markers");
    for (size_t i = 0; i < MIN(names->rows->len, report->limit); i++)
        write_marker(names->rows->pdata[i], json);
    if (names->other.folded_names > 0)
        write_marker(&names->other, json);
    json_end_array(json);
}

const struct report_section REPORT_MARKERS = {SUMMARY_MARKERS, print_markers, write_markers};

/* Gauges and counters, a row for each track. */

static const struct column COUNTER_COLUMNS[] = {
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
    struct table *table = table_new(COUNTER_COLUMNS);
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
