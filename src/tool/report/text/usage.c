/* What processes and threads used, over the time that their readings cover. */
#include "tool/report/text/section.h"

static const struct column COLUMNS[] = {
    {"User", COLUMN_NUMBER},   {"System", COLUMN_NUMBER},   {"Peak CPU", COLUMN_NUMBER},
    {"Faults", COLUMN_NUMBER}, {"Switches", COLUMN_NUMBER}, {"Max RSS", COLUMN_NUMBER},
    {"Over", COLUMN_NUMBER},   {"Of", COLUMN_TEXT},         {0},
};

static const char *const KEYS[USAGE_PROCESS_FIELDS] = {
    [USAGE_PERIOD_NS] = "period_ns",
    [USAGE_USER_NS] = "user_ns",
    [USAGE_SYSTEM_NS] = "system_ns",
    [USAGE_MINOR_FAULTS] = "minor_faults",
    [USAGE_MAJOR_FAULTS] = "major_faults",
    [USAGE_VOLUNTARY_SWITCHES] = "voluntary_switches",
    [USAGE_FORCED_SWITCHES] = "forced_switches",
    [USAGE_RESIDENT_BYTES] = "max_resident_bytes",
    [USAGE_ANONYMOUS_BYTES] = "max_anonymous_bytes",
};

static void row_add(struct table *table, const struct usage_stats *stats)
{
    const uint64_t *of = stats->of;
    g_autofree char *peak = g_strdup_printf("%.0f%%", 100 * stats->peak_load);
    g_autofree char *name =
        stats->thread ? g_strdup_printf("thread %s (%u)", stats->thread->name, stats->thread->tid)
                      : g_strdup_printf("%s (%u)", stats->process->name, stats->process->pid);
    TABLE_ADD(table, text_duration((int64_t)of[USAGE_USER_NS]).text,
              text_duration((int64_t)of[USAGE_SYSTEM_NS]).text, peak,
              text_count(of[USAGE_MINOR_FAULTS] + of[USAGE_MAJOR_FAULTS]).text,
              text_count(of[USAGE_VOLUNTARY_SWITCHES] + of[USAGE_FORCED_SWITCHES]).text,
              of[USAGE_RESIDENT_BYTES] ? text_bytes(of[USAGE_RESIDENT_BYTES]).text : "",
              text_duration((int64_t)of[USAGE_PERIOD_NS]).text, name);
}

/* An overview has only the processes. */
static void print_usage(const struct report *report, struct page *page)
{
    g_autoptr(GPtrArray) rows = usage_summary_rank(report->summary->usage);
    size_t count = 0;
    while (count < rows->len && (report->detail == DETAIL_FULL ||
                                 !((const struct usage_stats *)rows->pdata[count])->thread))
        count++;
    size_t shown = section_begin(report, page, "Usage, from periodic readings", count);
    struct table *table = table_new(COLUMNS);
    for (size_t i = 0; i < shown; i++)
        row_add(table, rows->pdata[i]);
    section_end(report, page, table, count);
}

static void write_usage(const struct report *report, struct json *json)
{
    g_autoptr(GPtrArray) rows = usage_summary_rank(report->summary->usage);
    json_put_array(json, "usage");
    for (size_t i = 0; i < MIN(rows->len, report->limit); i++) {
        const struct usage_stats *stats = rows->pdata[i];
        json_begin_object(json);
        keys_of_thread(json, stats->process, stats->thread);
        json_put_double(json, "peak_load", stats->peak_load);
        for (int field = USAGE_PERIOD_NS; field < USAGE_PROCESS_FIELDS; field++)
            json_put_uint_or_null(json, KEYS[field],
                                  field < USAGE_THREAD_FIELDS || stats->of[field] != 0,
                                  stats->of[field]);
        json_end_object(json);
    }
    json_end_array(json);
}

const struct report_section REPORT_USAGE = {SUMMARY_USAGE, print_usage, write_usage};
