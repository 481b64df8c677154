/* `tacho fleet report`: says where the time of a selection of processes went, with their slowest
 * zones and latest incidents. */
#include <stdlib.h>

#include "tool/cli/command.h"
#include "tool/cli/fleet_options.h"
#include "tool/cli/presentation.h"
#include "tool/export/export.h"
#include "tool/export/warnings.h"
#include "tool/report/text/section.h"

/* The view of a fleet's slowest instances and latest incidents. */

/* The report's `extra`: rows as tool/fleet/selection.h gives them. */
struct highlights {
    GPtrArray *slowest;
    GPtrArray *incidents;
};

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

static const struct report_section REPORT_HIGHLIGHTS = {0, print_highlights, write_highlights};

/* The command. */

enum key {
    KEY_SLOWEST = 0x400,
    KEY_PPROF,
    KEY_FOLDED
};

enum {
    JSON_HIGHLIGHTS = 100
};

struct fleet_report_options {
    const char *zone;
    const char *pprof;
    const char *folded;
    struct selection selection;
    struct presentation presentation;
    struct clickhouse_options clickhouse;
};

static const char DESCRIPTION[] =
    "Say where the time of many processes went, and list their slowest instances, crashes and "
    "snapshots.\n"
    "\n"
    "Examples:\n"
    "  tacho fleet report -l service=api\n"
    "  tacho fleet report -l service=api --since 12h --slowest request\n"
    "  tacho fleet report -l version=1.4 --html api.html --pprof api.pprof";

static const struct argp_option OPTIONS[] = {
    {"slowest", KEY_SLOWEST, "ZONE", 0, "List the slowest instances of this zone alone", 0},
    {"pprof", KEY_PPROF, "OUT", 0, "Write the CPU profile for go tool pprof, instead of text", 0},
    {"folded", KEY_FOLDED, "OUT", 0, "Write it as folded stacks, instead of text", 0},
    {0},
};

static error_t parse_option(int key, char *argument, struct argp_state *state)
{
    struct fleet_report_options *options = state->input;
    switch (key) {
    case ARGP_KEY_INIT:
        state->child_inputs[0] = &options->selection;
        state->child_inputs[1] = state->child_inputs[2] = &options->presentation;
        state->child_inputs[3] = &options->clickhouse;
        return 0;
    case KEY_SLOWEST:
        options->zone = g_strstrip(argument);
        return 0;
    case KEY_PPROF:
        options->pprof = argument;
        return 0;
    case KEY_FOLDED:
        options->folded = argument;
        return 0;
    case ARGP_KEY_END:
        option_require_clickhouse(state, &options->clickhouse);
        return 0;
    default:
        return ARGP_ERR_UNKNOWN;
    }
}

static bool export_to(const char *format, const char *path, struct recording *recording,
                      GError **error)
{
    return !path || export_to_path(export_format_named(format), stack_views, recording, &SCOPE_ALL,
                                   path, error);
}

static bool show(struct clickhouse *server, struct recording *recording,
                 const struct fleet_report_options *options, GError **error)
{
    const struct presentation *presentation = &options->presentation;
    if (!export_to("pprof", options->pprof, recording, error) ||
        !export_to("folded", options->folded, recording, error))
        return false;
    if ((options->pprof || options->folded) && !(presentation->views || presentation->is_json ||
                                                 presentation->html || presentation->svg)) {
        warnings_print(recording, &SCOPE_ALL);
        return true;
    }
    struct subject subject = {.name = "Fleet", .recording = recording, .scope = SCOPE_ALL};
    if (presentation->views && !options->zone)
        return presentation_show(presentation, &subject, error);

    size_t limit = presentation->limit ?: MIN(presentation_limit(presentation), JSON_HIGHLIGHTS);
    g_autoptr(GPtrArray) slowest =
        selection_slowest(server, &options->selection, options->zone, limit, error);
    g_autoptr(GPtrArray) incidents =
        slowest ? selection_incidents(server, &options->selection, limit, error) : NULL;
    subject.extra_view = &REPORT_HIGHLIGHTS;
    subject.extra = &(struct highlights){slowest, incidents};
    return incidents && presentation_show(presentation, &subject, error);
}

int command_fleet_report(int argc, char **argv, GError **error)
{
    const struct argp_child children[] = {
        {&selection_argp, 0, "Selection:", 1},
        {&summed_views_argp, 0, "Views, which can be combined; with none, an overview:", 2},
        {&output_argp, 0, "Output:", 3},
        {&clickhouse_argp, 0, "Server:", 4},
        {0},
    };
    const struct argp argp = {OPTIONS, parse_option, NULL, DESCRIPTION, children, NULL, NULL};
    struct fleet_report_options options = {0};
    arguments_parse(&argp, argc, argv, 0, &options);

    struct clickhouse *server = clickhouse_new(&options.clickhouse, error);
    struct recording *recording = server ? selection_sum(server, &options.selection, error) : NULL;
    bool is_shown = recording && show(server, recording, &options, error);
    recording_close(recording);
    g_clear_pointer(&server, clickhouse_free);
    g_array_unref(options.selection.labels);
    return is_shown ? EXIT_SUCCESS : EXIT_FAILURE;
}
