/* The heap over time, and against the resident size. */
#include "tool/report/text/heap_cells.h"

#include <math.h>

static const struct column TIMELINE_COLUMNS[] = {
    {"Highest", COLUMN_NUMBER}, {"At the end", COLUMN_NUMBER}, {"Over time", COLUMN_NUMBER},
    {"Allocator", COLUMN_TEXT}, {"Allocated in", COLUMN_CODE}, {0},
};

static const struct column RESIDENT_COLUMNS[] = {
    {"When", COLUMN_TEXT},
    {"Resident", COLUMN_NUMBER},
    {"Heap", COLUMN_NUMBER},
    {"Other anonymous", COLUMN_NUMBER},
    {"Files", COLUMN_NUMBER},
    {"Shared", COLUMN_NUMBER},
    {"Files and shared", COLUMN_NUMBER},
    {"Of that Tacho's", COLUMN_NUMBER},
    {"PID", COLUMN_NUMBER},
    {0},
};

static const char *const MOMENTS[] = {[HEAP_AT_PEAK] = "peak", [HEAP_AT_END] = "end"};

/* Each series has its own scale, so that a slow leak shows beside a large spike. */
static void series_add(struct table *table, const struct heap_series *series, const char *allocator,
                       const char *place)
{
    static const char *const BARS[] = {"·", "▁", "▂", "▃", "▄", "▅", "▆", "▇", "█"};
    g_autoptr(GString) bars = g_string_new(NULL);
    for (size_t i = 0; i < HEAP_STEPS; i++) {
        double share = (double)series->steps[i] / (double)MAX(series->highest_bytes, 1);
        g_string_append(bars, BARS[(size_t)ceil(MIN(share, 1) * 8)]);
    }
    TABLE_ADD(table, text_bytes(series->highest_bytes).text, text_bytes(series->last_bytes).text,
              bars->str, allocator, place);
}

static void print_timeline(const struct report *report, struct page *page,
                           const struct heap_group *group)
{
    const struct heap_timeline *timeline = group->timeline;
    struct number_text pid = cell_heap_pid(report, group->process);
    page_gap(page);
    page_print(page, "", "Live from %s to %s, in %s%s%s", text_duration(timeline->from_ns).text,
               text_duration(timeline->to_ns).text, heap_group_name(group),
               *pid.text ? " of PID " : "", pid.text);
    struct table *table = table_new(TIMELINE_COLUMNS);
    series_add(table, &timeline->total, "", "(all)");
    for (size_t i = 0; i < MIN(timeline->trends->len, report->limit); i++) {
        const struct heap_trend *trend = &g_array_index(timeline->trends, struct heap_trend, i);
        g_autoptr(GString) callers = g_string_new(NULL);
        heap_callers_append(callers, trend->stack);
        series_add(table, &trend->series, g_str_equal(trend->allocator, HEAP_MMAP) ? HEAP_MMAP : "",
                   callers->str);
    }
    table_finish(table, page);
}

static struct number_text cell_bytes_if(bool is_known, uint64_t bytes)
{
    return is_known ? text_bytes(bytes) : (struct number_text){""};
}

static uint64_t mapped_bytes(const struct resident_reading *reading)
{
    return reading->resident_bytes - reading->anonymous_bytes;
}

static uint64_t region_bytes(const struct heap_group *group, const struct resident_reading *reading)
{
    return MIN(group->process->region_bytes, mapped_bytes(reading));
}

static void reading_add(const struct report *report, struct table *table,
                        const struct heap_group *group, enum heap_moment moment)
{
    const struct resident_reading *reading = &group->resident[moment];
    bool is_stale = moment == HEAP_AT_END && !heap_group_has_end_reading(group);
    g_autofree char *when = g_strdup_printf("%s, %s", is_stale ? "last reading" : MOMENTS[moment],
                                            text_duration(reading->time_ns).text);
    g_autofree char *region = g_strconcat("~", text_bytes(region_bytes(group, reading)).text, NULL);
    TABLE_ADD(table, when, text_bytes(reading->resident_bytes).text,
              text_bytes(reading->heap_bytes).text,
              text_bytes(resident_unexplained_bytes(reading)).text,
              cell_bytes_if(reading->knows_files, reading->file_bytes).text,
              cell_bytes_if(reading->knows_files, mapped_bytes(reading) - reading->file_bytes).text,
              cell_bytes_if(!reading->knows_files, mapped_bytes(reading)).text, region,
              cell_heap_pid(report, group->process).text);
}

/* Without a reading at the peak there is still the kernel's high-water mark, of whatever time. */
static bool shows_high_water(const struct report *report, const struct heap_group *group)
{
    return report->summary->heap->is_whole && !group->pool && group->has_peak &&
           !group->resident[HEAP_AT_PEAK].resident_bytes && group->process->peak_resident_bytes;
}

static void print_resident(const struct report *report, struct page *page)
{
    const GPtrArray *groups = report->summary->heap->groups;
    struct table *table = NULL;
    for (size_t i = 0; i < MIN(groups->len, report->limit); i++) {
        const struct heap_group *group = groups->pdata[i];
        if (shows_high_water(report, group))
            TABLE_ADD(table = table ?: table_new(RESIDENT_COLUMNS), "highest of each",
                      text_bytes(group->process->peak_resident_bytes).text,
                      text_bytes(group->peak.bytes).text, "", "", "", "", "",
                      cell_heap_pid(report, group->process).text);
        for (int moment = 0; moment < HEAP_MOMENT_COUNT; moment++) {
            if (group->resident[moment].resident_bytes)
                reading_add(report, table = table ?: table_new(RESIDENT_COLUMNS), group, moment);
        }
    }
    if (!table)
        return;
    page_gap(page);
    page_print(page, "", "Resident memory, against the heap of malloc and mmap");
    table_finish(table, page);
}

static void print_timelines(const struct report *report, struct page *page)
{
    const GPtrArray *groups = report->summary->heap->groups;
    for (size_t i = 0; i < MIN(groups->len, report->limit); i++) {
        const struct heap_group *group = groups->pdata[i];
        if (group->timeline)
            print_timeline(report, page, group);
    }
    print_resident(report, page);
}

static void put_series(struct json *json, const struct heap_series *series)
{
    json_put_uint(json, "highest_bytes", series->highest_bytes);
    json_put_uint(json, "last_bytes", series->last_bytes);
    json_put_array(json, "steps");
    for (size_t i = 0; i < HEAP_STEPS; i++)
        json_uint(json, series->steps[i]);
    json_end_array(json);
}

static void write_timeline(struct json *json, const struct heap_group *group)
{
    const struct heap_timeline *timeline = group->timeline;
    json_begin_object(json);
    keys_of_heap_group(json, group);
    json_put_int(json, "from_ns", timeline->from_ns);
    json_put_int(json, "to_ns", timeline->to_ns);
    put_series(json, &timeline->total);
    json_put_array(json, "stacks");
    for (guint i = 0; i < timeline->trends->len; i++) {
        const struct heap_trend *trend = &g_array_index(timeline->trends, struct heap_trend, i);
        json_begin_object(json);
        json_put_string(json, "allocator", trend->allocator);
        key_of_heap_stack(json, trend->stack);
        put_series(json, &trend->series);
        json_end_object(json);
    }
    json_end_array(json);
    json_end_object(json);
}

static void put_reading(struct json *json, const struct heap_group *group, enum heap_moment moment)
{
    const struct resident_reading *reading = &group->resident[moment];
    if (!reading->resident_bytes) {
        json_put_null(json, MOMENTS[moment]);
        return;
    }
    json_put_object(json, MOMENTS[moment]);
    json_put_int(json, "time_ns", reading->time_ns);
    json_put_uint(json, "resident_bytes", reading->resident_bytes);
    json_put_uint(json, "heap_bytes", reading->heap_bytes);
    json_put_uint(json, "anonymous_bytes", reading->anonymous_bytes);
    json_put_uint(json, "other_anonymous_bytes", resident_unexplained_bytes(reading));
    json_put_uint(json, "not_resident_bytes", resident_absent_bytes(reading));
    json_put_uint_or_null(json, "file_bytes", reading->knows_files, reading->file_bytes);
    json_put_uint_or_null(json, "shared_bytes", reading->knows_files,
                          mapped_bytes(reading) - reading->file_bytes);
    json_put_uint(json, "region_bytes", region_bytes(group, reading));
    json_end_object(json);
}

static void write_resident(struct json *json, const struct heap_group *group)
{
    uint64_t highest_bytes = group->process->peak_resident_bytes;
    json_begin_object(json);
    json_put_uint(json, "pid", group->process->pid);
    json_put_uint_or_null(json, "highest_resident_bytes", highest_bytes != 0, highest_bytes);
    put_reading(json, group, HEAP_AT_PEAK);
    put_reading(json, group, HEAP_AT_END);
    json_end_object(json);
}

static void write_timelines(const struct report *report, struct json *json)
{
    const struct heap *heap = report->summary->heap;
    size_t count = MIN(heap->groups->len, report->limit);
    json_put_array(json, "heap_timelines");
    for (size_t i = 0; i < count; i++) {
        const struct heap_group *group = heap->groups->pdata[i];
        if (group->timeline)
            write_timeline(json, group);
    }
    json_end_array(json);
    json_put_array(json, "heap_resident");
    for (size_t i = 0; heap->is_whole && i < count; i++) {
        const struct heap_group *group = heap->groups->pdata[i];
        if (!group->pool)
            write_resident(json, group);
    }
    json_end_array(json);
}

const struct report_section REPORT_HEAP_TIMELINE = {SUMMARY_HEAP | SUMMARY_HEAP_TIMELINE,
                                                    print_timelines, write_timelines};
