/* tacho tail: prints a process's events as they happen. */
#include "tool/capture/watch.h"
#include "tool/cli/command.h"
#include "tool/cli/pacing.h"
#include "tool/cli/tail_stream.h"
#include "tool/cli/target_options.h"
#include "tool/symbols/symbols.h"
#include "tool/util/progress.h"
#include "tool/util/text.h"

enum {
    KEY_NAME = 0x100,
    KEY_CATEGORY,
    KEY_THREAD,
    KEY_KIND,
    KEY_MIN,
    KEY_LAST,
    KEY_JSON,
};

enum {
    PRINT_INTERVAL_NS = 100000000
};

struct tail_options {
    const char *target;
    struct tail_filter filter;
    uint64_t last_ns;
    bool is_json;
};

static const struct argp_option OPTIONS[] = {
    {NULL, 0, NULL, 0,
     "Filters. A PATTERN may be in any case, contain * and ?, and be repeated:", 1},
    {"name", KEY_NAME, "PATTERN", 0, "Only events with this name", 0},
    {"category", KEY_CATEGORY, "PATTERN", 0, "Only events in this category", 0},
    {"thread", KEY_THREAD, "PATTERN|TID", 0, "Only these threads", 0},
    {"kind", KEY_KIND, "KINDS", 0,
     "Any of zone, marker, counter and sample, with commas (default: all but sample)", 0},
    {"min", KEY_MIN, "TIME", 0, "Only what lasted at least this long", 0},
    {NULL, 0, NULL, 0, "Output:", 2},
    {"last", KEY_LAST, "TIME", 0, "Start with this much history (default: 1s)", 0},
    {"count", 'n', "N", 0, "Stop after N events", 0},
    {"json", KEY_JSON, NULL, 0, "Print a JSON object on each line", 0},
    {0},
};

static const char HELP[] =
    "Examples:\n"
    "  tacho tail 4242 --name request --min 20ms\n"
    "  tacho tail 4242 --kind marker --json | jq .data\n"
    "\n"
    "Prints a process's events as they end, until it does or you press Ctrl-C. The process never "
    "waits for this command: what it cannot keep up with is reported as lost.";

static unsigned kinds_parse(const struct argp_state *state, const char *text)
{
    static const char *const NAMES[] = {"zones", "markers", "counters", "samples"};
    g_auto(GStrv) words = g_strsplit(*text ? text : " ", ",", -1);
    unsigned kinds = 0;
    for (char **word = words; *word; word++) {
        size_t length = strlen(g_strstrip(*word));
        size_t i = 0;
        while (i < G_N_ELEMENTS(NAMES) &&
               (length + 1 < strlen(NAMES[i]) || g_ascii_strncasecmp(*word, NAMES[i], length) != 0))
            i++;
        g_autofree char *safe = text_safe(*word);
        if (i == G_N_ELEMENTS(NAMES))
            argp_error(state, "--kind '%s': give zone, marker, counter or sample", safe);
        kinds |= 1U << i;
    }
    return kinds;
}

static error_t option_parse(int key, char *value, struct argp_state *state)
{
    struct tail_options *options = state->input;
    struct tail_filter *filter = &options->filter;
    switch (key) {
    case KEY_NAME:
        g_ptr_array_add(filter->names, value);
        return 0;
    case KEY_CATEGORY:
        g_ptr_array_add(filter->categories, value);
        return 0;
    case KEY_THREAD:
        g_ptr_array_add(filter->threads, g_strstrip(value));
        return 0;
    case KEY_KIND:
        filter->kinds |= kinds_parse(state, value);
        return 0;
    case KEY_MIN:
        filter->min_ns = option_duration(state, "--min", value);
        return 0;
    case KEY_LAST:
        options->last_ns = option_duration(state, "--last", value);
        return 0;
    case 'n':
        filter->count = option_count(state, "--count", value);
        return 0;
    case KEY_JSON:
        options->is_json = true;
        return 0;
    case ARGP_KEY_END:
        filter->kinds = filter->kinds ?: TAIL_ZONES | TAIL_MARKERS | TAIL_COUNTERS;
        return 0;
    default:
        return option_target(key, value, state, &options->target);
    }
}

static bool follow(struct watch *watch, const struct target *target, struct tail_stream *stream,
                   GError **error)
{
    for (;;) {
        uint64_t next_ns = pacing_now_ns() + PRINT_INTERVAL_NS;
        struct recording *recording = watch_take(watch, error);
        bool is_printed = recording && tail_stream_add(stream, recording, error);
        bool is_over = !is_printed || tail_stream_is_done(stream) ||
                       process_end_announce(recording->processes->pdata[0]);
        recording_close(recording);
        if (is_over)
            return is_printed;
        while (pacing_now_ns() < next_ns) {
            watch_poll(watch);
            g_usleep(pacing_poll_ns(target) / 1000);
        }
    }
}

static bool tail(const struct target *target, const struct tail_options *options, GError **error)
{
    struct symbolizer *symbolizer = symbolizer_new();
    struct resolver resolver = symbolizer_resolver(symbolizer);
    struct tail_stream *stream = tail_stream_new(&options->filter, options->is_json);
    struct watch *watch = watch_new(target, options->last_ns, &resolver, error);
    bool is_followed = watch && follow(watch, target, stream, error);
    g_clear_pointer(&watch, watch_free);
    tail_stream_free(stream);
    symbolizer_free(symbolizer);
    return is_followed;
}

int command_tail(int argc, char **argv, GError **error)
{
    static const struct argp ARGP = {
        .options = OPTIONS, .parser = option_parse, .args_doc = "PID", .doc = HELP};
    g_autoptr(GPtrArray) names = g_ptr_array_new();
    g_autoptr(GPtrArray) categories = g_ptr_array_new();
    g_autoptr(GPtrArray) threads = g_ptr_array_new();
    struct tail_options options = {
        .filter = {.names = names,
                   .categories = categories,
                   .threads = threads,
                   .count = UINT64_MAX},
        .last_ns = 1000000000,
    };
    arguments_parse(&ARGP, argc, argv, 0, &options);
    struct target target;
    if (!target_open(&target, options.target, error))
        return EXIT_FAILURE;
    progress_silence();
    bool is_followed = tail(&target, &options, error);
    target_close(&target);
    return is_followed ? EXIT_SUCCESS : EXIT_FAILURE;
}
