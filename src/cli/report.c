/* `tacho report`: says where the time went, as text or JSON. */
#include "analysis/view/view.h"
#include "base/output.h"
#include "cli/command.h"
#include "cli/input.h"
#include "cli/option_values.h"
#include "export/export.h"
#include "export/html/html.h"
#include "export/warnings.h"

#include <stdlib.h>

enum {
    OVERVIEW_ROWS = 10,
    VIEW_ROWS = 30,
    TREE_MIN_PERCENT = 1
};

/* Views are printed in this order. */
enum key {
    KEY_LAST_MOMENTS = 0x100,
    KEY_PROCESSES,
    KEY_FUNCTIONS,
    KEY_TREE,
    KEY_CALLERS,
    KEY_LINES,
    KEY_THREADS,
    KEY_ZONES,
    KEY_WALL,
    KEY_LOCKS,
    KEY_IO,
    KEY_HEAP,
    KEY_MARKERS,
    KEY_COUNTERS,
    KEY_USAGE,
    KEY_LOSS,

    KEY_SORT,
    KEY_LIMIT,
    KEY_MIN_PERCENT,
    KEY_JSON,
    KEY_HTML,
    KEY_SVG,
    KEY_VIEW,
};

static const struct {
    const struct view *view;
    enum key key;
    bool is_in_overview;
} VIEWS[] = {
    {&VIEW_LAST_MOMENTS, KEY_LAST_MOMENTS, true},
    {&VIEW_PROCESSES, KEY_PROCESSES, true},
    {&VIEW_FUNCTIONS, KEY_FUNCTIONS, true},
    {&VIEW_TREE, KEY_TREE, false},
    {&VIEW_CALLERS, KEY_CALLERS, false},
    {&VIEW_LINES, KEY_LINES, false},
    {&VIEW_THREADS, KEY_THREADS, true},
    {&VIEW_ZONES, KEY_ZONES, true},
    {&VIEW_WALL, KEY_WALL, true},
    {&VIEW_LOCKS, KEY_LOCKS, true},
    {&VIEW_IO, KEY_IO, true},
    {&VIEW_HEAP, KEY_HEAP, true},
    {&VIEW_MARKERS, KEY_MARKERS, true},
    {&VIEW_COUNTERS, KEY_COUNTERS, true},
    {&VIEW_USAGE, KEY_USAGE, true},
    {&VIEW_LOSS, KEY_LOSS, false},
};

struct report_options {
    const char *path;
    unsigned views; /* a bit for each row of VIEWS; 0 for the overview */
    const char *callee;
    enum function_order order;
    size_t limit;       /* 0 if not given */
    double min_percent; /* negative if not given */
    bool is_json;
    const char *html;
    const char *svg;
    const struct stack_view *svg_view;
    struct input_options input;
};

static const char DESCRIPTION[] = "Say where the time went.\n"
                                  "\n"
                                  "Examples:\n"
                                  "  tacho report server.tacho\n"
                                  "  tacho report server.tacho --tree --thread 'worker*'\n"
                                  "  tacho report server.tacho --html report.html\n"
                                  "  tacho report server.tacho --callers malloc\n"
                                  "  tacho report server.tacho --zones --from 4s --to 4.5s --json";

static const struct argp_option OPTIONS[] = {
    {NULL, 0, NULL, 0, "Views, which can be combined; with none, an overview:", 1},
    {"last-moments", KEY_LAST_MOMENTS, NULL, 0, "What each thread was inside at the end", 0},
    {"processes", KEY_PROCESSES, NULL, 0, "Processes, and how they ended", 0},
    {"functions", KEY_FUNCTIONS, NULL, 0, "The hottest functions", 0},
    {"tree", KEY_TREE, NULL, 0, "The call tree", 0},
    {"callers", KEY_CALLERS, "FUNCTION", 0,
     "What calls a function; a unique part of its name will do", 0},
    {"lines", KEY_LINES, NULL, 0, "The hottest source lines", 0},
    {"threads", KEY_THREADS, NULL, 0, "Threads by CPU time", 0},
    {"zones", KEY_ZONES, NULL, 0, "Zones: calls, total, p50, p99 and max", 0},
    {"wall", KEY_WALL, NULL, 0, "Time running, runnable and waiting, and where threads waited", 0},
    {"locks", KEY_LOCKS, NULL, 0, "Waits for locks with their holders, and other waits", 0},
    {"io", KEY_IO, NULL, 0, "Slow calls on files and sockets, by path", 0},
    {"heap", KEY_HEAP, NULL, 0, "Bytes still live and bytes allocated, by stack", 0},
    {"markers", KEY_MARKERS, NULL, 0, "Markers: count, and the lengths of intervals", 0},
    {"counters", KEY_COUNTERS, NULL, 0, "Gauges and counters: min, max and last", 0},
    {"resources", KEY_USAGE, NULL, 0, "CPU time, memory, faults and context switches", 0},
    {"loss", KEY_LOSS, NULL, 0, "What was lost, by thread and cause", 0},
    {NULL, 0, NULL, 0, "Output:", 2},
    {"sort", KEY_SORT, "self|total", 0, "The order of --functions (default: self)", 0},
    {"limit", KEY_LIMIT, "N|all", 0, "Rows in a table (default: 30; 10 in the overview)", 0},
    {"min-percent", KEY_MIN_PERCENT, "P", 0, "Leave out lighter branches of trees (default: 1)", 0},
    {"json", KEY_JSON, NULL, 0, "Print JSON, by default with every row and branch", 0},
    {"html", KEY_HTML, "OUT", 0, "Write one page that needs no network, instead of text", 0},
    {"svg", KEY_SVG, "OUT", 0, "Write a flame graph, instead of text", 0},
    {"view", KEY_VIEW, "VIEW", 0, "What --svg shows: cpu, wall, lock, heap or alloc", 0},
    {0},
};

static enum function_order parse_order(const struct argp_state *state, const char *text)
{
    if (g_ascii_strcasecmp(text, "total") == 0)
        return FUNCTIONS_BY_TOTAL;
    if (g_ascii_strcasecmp(text, "self") != 0)
        option_refuse(state, "--sort", text, "self or total");
    return FUNCTIONS_BY_SELF;
}

static error_t choose_view(struct report_options *options, int key)
{
    for (size_t i = 0; i < G_N_ELEMENTS(VIEWS); i++) {
        if ((int)VIEWS[i].key == key) {
            options->views |= 1U << i;
            return 0;
        }
    }
    return ARGP_ERR_UNKNOWN;
}

static error_t parse_option(int key, char *argument, struct argp_state *state)
{
    struct report_options *options = state->input;
    switch (key) {
    case ARGP_KEY_INIT:
        state->child_inputs[0] = &options->input;
        return 0;
    case KEY_CALLERS:
        if (options->callee)
            argp_error(state, "--callers takes one function; run a report for each");
        options->callee = g_strstrip(argument);
        return choose_view(options, key);
    case KEY_SORT:
        options->order = parse_order(state, g_strstrip(argument));
        return 0;
    case KEY_LIMIT:
        options->limit = option_limit(state, "--limit", argument);
        return 0;
    case KEY_MIN_PERCENT:
        options->min_percent = option_percent(state, "--min-percent", argument, 100);
        return 0;
    case KEY_JSON:
        options->is_json = true;
        return 0;
    case KEY_HTML:
        options->html = argument;
        return 0;
    case KEY_SVG:
        options->svg = argument;
        return 0;
    case KEY_VIEW:
        options->svg_view = option_view(state, argument);
        return 0;
    case ARGP_KEY_END:
        if (options->svg_view && !options->svg)
            argp_error(state,
                       "--view goes with --svg OUT; for text, use --wall, --locks or --heap");
        return 0;
    case ARGP_KEY_ARG:
    case ARGP_KEY_NO_ARGS:
        return option_recording(key, argument, state, &options->path);
    default:
        return choose_view(options, key);
    }
}

static GPtrArray *list_views(const struct report_options *options)
{
    GPtrArray *views = g_ptr_array_new();
    g_ptr_array_add(views, (void *)&VIEW_HEADER);
    g_ptr_array_add(views, (void *)&VIEW_TRIGGERS);
    for (size_t i = 0; i < G_N_ELEMENTS(VIEWS); i++) {
        if (options->views ? options->views >> i & 1 : VIEWS[i].is_in_overview)
            g_ptr_array_add(views, (void *)VIEWS[i].view);
    }
    g_ptr_array_add(views, (void *)&VIEW_NOTES);
    return views;
}

static struct report describe_report(const struct report_options *options)
{
    size_t text_rows = options->views ? VIEW_ROWS : OVERVIEW_ROWS;
    double min_percent = options->is_json ? 0 : TREE_MIN_PERCENT;
    return (struct report){
        .detail = options->views ? DETAIL_FULL : DETAIL_OVERVIEW,
        .limit = options->limit ?: (options->is_json ? SIZE_MAX : text_rows),
        .min_percent = options->min_percent < 0 ? min_percent : options->min_percent,
        .order = options->order,
    };
}

static void print_text(const struct report *report, const GPtrArray *views)
{
    struct page page = page_open(stdout);
    for (guint i = 0; i < views->len; i++)
        ((const struct view *)views->pdata[i])->print(report, &page);
}

static void print_json(const struct report *report, const GPtrArray *views)
{
    struct json *json = json_new(stdout, JSON_INDENTED);
    json_begin_object(json);
    for (guint i = 0; i < views->len; i++) {
        const struct view *view = views->pdata[i];
        if (view->write)
            view->write(report, json);
    }
    json_end_object(json);
    json_finish(json);
}

static bool print_report(struct input *input, const struct report_options *options, GError **error)
{
    g_autoptr(GPtrArray) views = list_views(options);
    unsigned parts = options->is_json ? SURVEY_CPU : 0; /* for the header */
    for (guint i = 0; i < views->len; i++)
        parts |= ((const struct view *)views->pdata[i])->parts;
    struct survey *survey = survey_new(input->recording, &input->scope, parts, error);
    if (!survey)
        return false;

    struct report report = describe_report(options);
    report.survey = survey;
    if (options->callee)
        report.callee = functions_find_name(survey->cpu_tree, options->callee, error);
    bool is_answerable = !options->callee || report.callee;
    if (is_answerable)
        (options->is_json ? print_json : print_text)(&report, views);
    survey_free(survey);
    return is_answerable;
}

static bool save_pictures(struct input *input, const struct report_options *options, GError **error)
{
    g_autofree char *name = g_filename_display_basename(options->path);
    if (options->html &&
        !(output_check_apart(options->html, options->path, error) &&
          html_save_report(input->recording, &input->scope, name, options->html, error)))
        return false;
    return !options->svg ||
           (output_check_apart(options->svg, options->path, error) &&
            export_to_path(export_format_named("svg"), options->svg_view ?: stack_views,
                           input->recording, &input->scope, options->svg, error));
}

static bool show(struct input *input, const struct report_options *options, GError **error)
{
    if (!save_pictures(input, options, error))
        return false;
    if (options->views || options->is_json || !(options->html || options->svg))
        return print_report(input, options, error);
    warnings_print(input->recording, &input->scope);
    return true;
}

int command_report(int argc, char **argv, GError **error)
{
    const struct argp_child children[] = {{&input_argp, 0, "Filters:", 3}, {0}};
    const struct argp argp = {OPTIONS, parse_option, "FILE", DESCRIPTION, children, NULL, NULL};
    struct report_options options = {.min_percent = -1};
    arguments_parse(&argp, argc, argv, 0, &options);

    struct input *input = input_open(options.path, &options.input, error);
    bool is_printed = input && show(input, &options, error);
    g_clear_pointer(&input, input_close);
    input_options_clear(&options.input);
    return is_printed ? EXIT_SUCCESS : EXIT_FAILURE;
}
