/* `tacho fleet report`: says where a fleet's time went. */
#include "tool/cli/command.h"
#include "tool/cli/fleet_options.h"
#include "tool/cli/presentation.h"
#include "tool/export/export.h"
#include "tool/export/warnings.h"
#include "tool/fleet/highlights.h"

#include <stdlib.h>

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
