#include "tool/cli/presentation.h"

#include "tool/analysis/function_search.h"
#include "tool/analysis/line_times.h"
#include "tool/cli/option_values.h"
#include "tool/export/export.h"
#include "tool/export/warnings.h"
#include "tool/report/html/html.h"

#include <string.h>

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
    KEY_SOURCE,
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

    KEY_SOURCE_DIR,
    KEY_SORT,
    KEY_LIMIT,
    KEY_MIN_PERCENT,
    KEY_JSON,
    KEY_HTML,
    KEY_SVG,
    KEY_VIEW,
};

static const struct {
    const struct report_section *view;
    enum key key;
    bool is_in_overview;
} VIEWS[] = {
    {&REPORT_LAST_MOMENTS, KEY_LAST_MOMENTS, true},
    {&REPORT_HANGS, KEY_LAST_MOMENTS, true},
    {&REPORT_PROCESSES, KEY_PROCESSES, true},
    {&REPORT_FUNCTIONS, KEY_FUNCTIONS, true},
    {&REPORT_TREE, KEY_TREE, false},
    {&REPORT_CALLERS, KEY_CALLERS, false},
    {&REPORT_LINES, KEY_LINES, false},
    {&REPORT_SOURCE, KEY_SOURCE, false},
    {&REPORT_THREADS, KEY_THREADS, true},
    {&REPORT_ZONES, KEY_ZONES, true},
    {&REPORT_BOTTLENECK, KEY_WALL, false},
    {&REPORT_WALL, KEY_WALL, true},
    {&REPORT_LOCKS, KEY_LOCKS, true},
    {&REPORT_IO, KEY_IO, true},
    {&REPORT_HEAP, KEY_HEAP, true},
    {&REPORT_HEAP_TIMELINE, KEY_HEAP, false},
    {&REPORT_MARKERS, KEY_MARKERS, true},
    {&REPORT_COUNTERS, KEY_COUNTERS, true},
    {&REPORT_USAGE, KEY_USAGE, true},
    {&REPORT_LOSS, KEY_LOSS, false},
};

static const struct argp_option SUMMED_OPTIONS[] = {
    {"functions", KEY_FUNCTIONS, NULL, 0, "The hottest functions", 0},
    {"tree", KEY_TREE, NULL, 0, "The call tree", 0},
    {"callers", KEY_CALLERS, "FUNCTION", 0,
     "What calls a function; a unique part of its name will do", 0},
    {"zones", KEY_ZONES, NULL, 0, "Zones: calls, total, p50, p99 and max", 0},
    {0},
};

static const struct argp_option EVENT_OPTIONS[] = {
    {"last-moments", KEY_LAST_MOMENTS, NULL, 0,
     "What each thread was inside at the end, and deadlocks", 0},
    {"processes", KEY_PROCESSES, NULL, 0, "Processes, and how they ended", 0},
    {"lines", KEY_LINES, NULL, 0, "The hottest source lines", 0},
    {"source", KEY_SOURCE, "FUNCTION", OPTION_ARG_OPTIONAL,
     "A function's source, with the time of each line. With --html, puts it in the page; with no "
     "FUNCTION, that of the hot functions",
     0},
    {"source-dir", KEY_SOURCE_DIR, "DIR", 0, "Where --source looks for files; may be repeated", 0},
    {"threads", KEY_THREADS, NULL, 0, "Threads by CPU time", 0},
    {"wall", KEY_WALL, NULL, 0, "The bottleneck, who waits for whom, and where threads waited", 0},
    {"locks", KEY_LOCKS, NULL, 0, "Waits for locks with their holders, and other waits", 0},
    {"io", KEY_IO, NULL, 0, "Slow calls on files and sockets, by path", 0},
    {"heap", KEY_HEAP, NULL, 0,
     "The heap by stack: at its peak, still live, allocated, and over time", 0},
    {"markers", KEY_MARKERS, NULL, 0, "Markers: count, and the lengths of intervals", 0},
    {"counters", KEY_COUNTERS, NULL, 0, "Gauges and counters: min, max and last", 0},
    {"resources", KEY_USAGE, NULL, 0, "CPU time, memory, faults and context switches", 0},
    {"loss", KEY_LOSS, NULL, 0, "What was lost, by thread and cause", 0},
    {0},
};

static const struct argp_option OUTPUT_OPTIONS[] = {
    {"sort", KEY_SORT, "self|total", 0, "The order of --functions (default: self)", 0},
    {"limit", KEY_LIMIT, "N|all", 0, "Rows in a table (default: 30; 10 in the overview)", 0},
    {"min-percent", KEY_MIN_PERCENT, "P", 0, "Leave out lighter branches of trees (default: 1)", 0},
    {"json", KEY_JSON, NULL, 0, "Print JSON, by default with every row and branch", 0},
    {"html", KEY_HTML, "OUT", 0, "Write one page that needs no network, instead of text", 0},
    {"svg", KEY_SVG, "OUT", 0, "Write a flame graph, instead of text", 0},
    {"view", KEY_VIEW, "VIEW", 0, "What --svg shows: cpu, wall, lock, heap, alloc or peak", 0},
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

static error_t choose_view(struct presentation *options, int key)
{
    unsigned views = 0;
    for (size_t i = 0; i < G_N_ELEMENTS(VIEWS); i++)
        views |= (int)VIEWS[i].key == key ? 1U << i : 0;
    options->views |= views;
    return views ? 0 : ARGP_ERR_UNKNOWN;
}

static void add_source_dir(struct argp_state *state, const char *typed)
{
    struct presentation *options = state->input;
    g_autofree char *path = option_path_new(typed);
    size_t count = g_strv_length((char **)options->source_dirs);
    if (!g_file_test(path, G_FILE_TEST_IS_DIR))
        option_refuse(state, "--source-dir", typed, "a directory");
    if (count == SOURCE_DIRS_MAX)
        argp_error(state, "--source-dir can be given %d times at most", SOURCE_DIRS_MAX);
    options->source_dirs[count] = g_intern_string(path);
}

/* Takes the word after --source, unless it is an option or names a recording. */
static char *function_take(struct argp_state *state)
{
    char *word = state->next < state->argc ? state->argv[state->next] : NULL;
    if (!word || *word == '-' || g_str_has_suffix(word, ".tacho") ||
        (*word && !word[strspn(word, G_CSET_DIGITS)]))
        return NULL;
    state->next++;
    return word;
}

static error_t choose_source(struct argp_state *state, char *function)
{
    struct presentation *options = state->input;
    if (options->wants_source)
        argp_error(state, "--source takes one function; run a report for each");
    options->wants_source = true;
    if (!function)
        return 0;
    options->source = g_strstrip(function);
    if (!*options->source)
        option_refuse(state, "--source", function, "the name of a function");
    return choose_view(options, KEY_SOURCE);
}

static error_t parse_option(int key, char *argument, struct argp_state *state)
{
    struct presentation *options = state->input;
    switch (key) {
    case ARGP_KEY_INIT:
        options->min_percent = -1;
        return 0;
    case KEY_CALLERS:
        if (options->callee)
            argp_error(state, "--callers takes one function; run a report for each");
        options->callee = g_strstrip(argument);
        return choose_view(options, key);
    case KEY_SOURCE:
        return choose_source(state, argument ?: function_take(state));
    case KEY_SOURCE_DIR:
        add_source_dir(state, argument);
        return 0;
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
        if (options->wants_source && !options->source && !options->html)
            argp_error(state, "--source needs the name of a function, or --html OUT");
        if (options->source_dirs[0] && !options->wants_source)
            argp_error(state, "--source-dir goes with --source FUNCTION");
        if (options->svg_view && !options->svg)
            argp_error(state,
                       "--view goes with --svg OUT; for text, use --wall, --locks or --heap");
        return 0;
    default:
        return choose_view(options, key);
    }
}

const struct argp summed_views_argp = {.options = SUMMED_OPTIONS, .parser = parse_option};
const struct argp event_views_argp = {.options = EVENT_OPTIONS, .parser = parse_option};
const struct argp output_argp = {.options = OUTPUT_OPTIONS, .parser = parse_option};

static bool is_in_overview(size_t row, const struct subject *subject)
{
    if (subject->recording->summed_processes > 0)
        return VIEWS[row].key == KEY_FUNCTIONS || VIEWS[row].key == KEY_ZONES;
    return VIEWS[row].is_in_overview;
}

static GPtrArray *list_views(const struct presentation *options, const struct subject *subject)
{
    GPtrArray *views = g_ptr_array_new();
    g_ptr_array_add(views, (void *)&REPORT_HEADER);
    g_ptr_array_add(views, (void *)&REPORT_TRIGGERS);
    for (size_t i = 0; i < G_N_ELEMENTS(VIEWS); i++) {
        if (options->views ? options->views >> i & 1 : is_in_overview(i, subject))
            g_ptr_array_add(views, (void *)VIEWS[i].view);
    }
    if (subject->extra_view)
        g_ptr_array_add(views, (void *)subject->extra_view);
    g_ptr_array_add(views, (void *)&REPORT_NOTES);
    return views;
}

size_t presentation_limit(const struct presentation *presentation)
{
    size_t text_rows = presentation->views ? VIEW_ROWS : OVERVIEW_ROWS;
    return presentation->limit ?: (presentation->is_json ? SIZE_MAX : text_rows);
}

static struct report describe_report(const struct presentation *options)
{
    double min_percent = options->is_json ? 0 : TREE_MIN_PERCENT;
    return (struct report){
        .detail = options->views ? DETAIL_FULL : DETAIL_OVERVIEW,
        .limit = presentation_limit(options),
        .min_percent = options->min_percent < 0 ? min_percent : options->min_percent,
        .order = options->order,
    };
}

static void print_text(const struct report *report, const GPtrArray *views)
{
    struct page page = page_open(stdout);
    for (guint i = 0; i < views->len; i++)
        ((const struct report_section *)views->pdata[i])->print(report, &page);
}

static void print_json(const struct report *report, const GPtrArray *views)
{
    struct json *json = json_new(stdout, JSON_INDENTED);
    json_begin_object(json);
    for (guint i = 0; i < views->len; i++) {
        const struct report_section *view = views->pdata[i];
        if (view->write)
            view->write(report, json);
    }
    json_end_object(json);
    json_finish(json);
}

static struct call_tree *find_callers(const struct profile_source *samples,
                                      const struct call_tree *tree, const char *typed,
                                      GError **error)
{
    struct callers_question question = {*samples, functions_find_name(tree, typed, error),
                                        STACK_ROOM_DEFAULT};
    return question.name ? call_tree_of_callers(&question, error) : NULL;
}

static GArray *find_source(const struct profile_source *samples, const struct call_tree *tree,
                           const char *typed, GError **error)
{
    g_autoptr(GPtrArray) functions = functions_find_family(tree, typed, error);
    return functions ? line_times_read(samples, functions, error) : NULL;
}

/* For the views that may have to read the samples again. */
static bool read_again(struct report *report, struct recording *recording,
                       const struct presentation *options, GPtrArray *views, GError **error)
{
    const struct summary *summary = report->summary;
    struct profile_source samples = {recording, &summary->scope.filter, summary->cpu};
    if (g_ptr_array_find(views, &REPORT_TREE, NULL) && summary->cpu->passing_count > 0) {
        report->recounted = call_tree_recount(summary->cpu_tree, &samples, error);
        if (!report->recounted)
            return false;
    }
    if (options->callee) {
        report->callers = find_callers(&samples, summary->cpu_tree, options->callee, error);
        if (!report->callers)
            return false;
    }
    if (!options->source)
        return true;
    report->source = find_source(&samples, summary->cpu_tree, options->source, error);
    report->source_search = (struct source_search){recording, options->source_dirs};
    return report->source != NULL;
}

static bool print_report(const struct subject *subject, const struct presentation *options,
                         GError **error)
{
    g_autoptr(GPtrArray) views = list_views(options, subject);
    unsigned parts = options->is_json ? SUMMARY_CPU : 0; /* for the header */
    for (guint i = 0; i < views->len; i++)
        parts |= ((const struct report_section *)views->pdata[i])->parts;
    struct summary *summary = summary_new(subject->recording, &subject->scope, parts, error);
    if (!summary)
        return false;

    struct report report = describe_report(options);
    report.summary = summary;
    report.extra = subject->extra;
    bool is_answerable = read_again(&report, subject->recording, options, views, error);
    if (is_answerable)
        (options->is_json ? print_json : print_text)(&report, views);
    g_clear_pointer(&report.recounted, call_tree_free);
    g_clear_pointer(&report.callers, call_tree_free);
    g_clear_pointer(&report.source, g_array_unref);
    summary_free(summary);
    return is_answerable;
}

bool presentation_show(const struct presentation *presentation, const struct subject *subject,
                       GError **error)
{
    struct source_request source = {presentation->source, presentation->source_dirs};
    if (presentation->html &&
        !html_save_report(subject->recording, &subject->scope, subject->name,
                          presentation->wants_source ? &source : NULL, presentation->html, error))
        return false;
    if (presentation->svg &&
        !export_to_path(export_format_named("svg"), presentation->svg_view ?: stack_views,
                        subject->recording, &subject->scope, presentation->svg, error))
        return false;
    if (presentation->views || presentation->is_json || !(presentation->html || presentation->svg))
        return print_report(subject, presentation, error);
    warnings_print(subject->recording, &subject->scope);
    return true;
}
