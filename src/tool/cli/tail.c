/* tacho tail: prints a process's events as they happen. */
#include "common/settings/name_filter.h"
#include "tool/analysis/loss_text.h"
#include "tool/capture/watch.h"
#include "tool/cli/attach.h"
#include "tool/cli/command.h"
#include "tool/cli/input.h"
#include "tool/recording/read/recording.h"
#include "tool/report/text/event_lines.h"
#include "tool/symbols/symbols.h"
#include "tool/util/json.h"
#include "tool/util/progress.h"
#include "tool/util/text.h"

/* Reports newly lost records: for each thread, the amount and the running total.
 *
 * The process's counts only grow, and the reported amounts add up to them. A thread's counts
 * disappear from the recordings when it exits. */

struct tail_loss {
    bool is_json;
    uint64_t of_process[LOSS_CAUSE_COUNT];
    uint64_t of_others[LOSS_CAUSE_COUNT];
    GHashTable *of_threads; /* id to such an array */
};

static GHashTable *counts_new(void)
{
    return g_hash_table_new_full(NULL, NULL, NULL, g_free);
}

static struct tail_loss *tail_loss_new(bool is_json)
{
    struct tail_loss *told = g_new(struct tail_loss, 1);
    *told = (struct tail_loss){.is_json = is_json, .of_threads = counts_new()};
    return told;
}

static void tail_loss_free(struct tail_loss *told)
{
    g_hash_table_unref(told->of_threads);
    g_free(told);
}

static void forget_ended_threads(struct tail_loss *told, const GPtrArray *threads)
{
    g_autoptr(GHashTable) before = told->of_threads;
    told->of_threads = counts_new();
    for (guint i = 0; i < threads->len; i++) {
        void *id = GSIZE_TO_POINTER(((const struct thread *)threads->pdata[i])->id);
        void *counts;
        if (g_hash_table_steal_extended(before, id, NULL, &counts))
            g_hash_table_insert(told->of_threads, id, counts);
    }
}

static uint64_t *counts_of(struct tail_loss *told, const struct thread *thread)
{
    void *id = GSIZE_TO_POINTER(thread->id);
    if (!g_hash_table_contains(told->of_threads, id))
        g_hash_table_insert(told->of_threads, id, g_new0(uint64_t, LOSS_CAUSE_COUNT));
    return g_hash_table_lookup(told->of_threads, id);
}

static void step_print(const struct process *process, const struct thread *thread,
                       enum loss_cause cause, uint64_t records, uint64_t total)
{
    g_autofree char *text = loss_describe(cause, process, records);
    g_autofree char *name = text_safe(thread ? thread->name : "other threads");
    fprintf(stderr, "tacho: %s lost %s; %s so far\n", name, text, text_count(total).text);
}

static void step_tell(struct tail_loss *told, const struct process *process,
                      const struct thread *thread, enum loss_cause cause, uint64_t records,
                      uint64_t total)
{
    if (records == 0)
        return;
    told->of_process[cause] += records;
    if (!told->is_json) {
        step_print(process, thread, cause, records, total);
        return;
    }
    struct json *json = json_new(stdout, JSON_COMPACT);
    json_begin_object(json);
    json_put_string(json, "kind", "loss");
    json_put_string(json, "cause", loss_cause_name(cause));
    json_put_string(json, "thread", thread ? thread->name : NULL);
    json_put_uint_or_null(json, "thread_id", thread != NULL, thread ? thread->id : 0);
    json_put_uint(json, "records", records);
    json_put_uint(json, "total", total);
    json_put_uint(json, "process_total", told->of_process[cause]);
    json_end_object(json);
    json_finish(json);
    putchar('\n');
}

static uint64_t excess(uint64_t value, uint64_t base)
{
    return value - MIN(value, base);
}

/* Takes each recording of a watch in turn. JSON goes to standard output, text to standard error. */
static void tail_loss_tell(struct tail_loss *told, const struct recording *recording)
{
    const struct loss *const *losses = (const struct loss *const *)recording->losses->pdata;
    uint64_t totals[LOSS_CAUSE_COUNT] = {0};
    for (guint i = 0; i < recording->losses->len; i++)
        totals[losses[i]->cause] += losses[i]->records;

    forget_ended_threads(told, recording->threads);
    for (guint i = 0; i < recording->losses->len; i++) {
        enum loss_cause cause = losses[i]->cause;
        if (!losses[i]->thread)
            continue;
        uint64_t *total = &counts_of(told, losses[i]->thread)[cause];
        /* A recording knows only of the gaps in its own chunks. */
        uint64_t records = excess(losses[i]->records, cause == LOSS_READER_BEHIND ? 0 : *total);
        *total += records;
        step_tell(told, losses[i]->process, losses[i]->thread, cause,
                  MIN(records, excess(totals[cause], told->of_process[cause])), *total);
    }
    for (enum loss_cause cause = 0; cause < LOSS_CAUSE_COUNT; cause++) {
        uint64_t records = excess(totals[cause], told->of_process[cause]);
        step_tell(told, recording->processes->pdata[0], NULL, cause, records,
                  told->of_others[cause] += records);
    }
}

/* Prints the events of one watched recording after another, and says what was lost between. */

enum tail_kind {
    TAIL_ZONES = 1 << 0,
    TAIL_MARKERS = 1 << 1,
    TAIL_COUNTERS = 1 << 2,
    TAIL_SAMPLES = 1 << 3,
};

/* Patterns are as typed. An empty array lets everything pass. */
struct tail_filter {
    unsigned kinds;
    GPtrArray *names;
    GPtrArray *categories;
    GPtrArray *threads;
    uint64_t min_ns;
    uint64_t count;
};

enum {
    SORTED_LINES = 100000 /* more than this at once are put in order a batch at a time */
};

struct pending_line {
    int64_t end_ns;
    size_t offset;
    size_t size_bytes;
};

struct tail_stream {
    const struct tail_filter *filter;
    bool is_json;
    uint64_t printed;
    struct tail_loss *loss;
    GHashTable *notices; /* those that were shown */

    uint64_t start_unix_ns;
    GArray *pending;
    FILE *lines;
    char *text;
    size_t text_bytes;
};

static struct tail_stream *tail_stream_new(const struct tail_filter *filter, bool is_json)
{
    struct tail_stream *stream = g_new0(struct tail_stream, 1);
    stream->filter = filter;
    stream->is_json = is_json;
    stream->loss = tail_loss_new(is_json);
    stream->notices = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
    stream->pending = g_array_new(false, false, sizeof(struct pending_line));
    stream->lines = open_memstream(&stream->text, &stream->text_bytes);
    return stream;
}

static void tail_stream_free(struct tail_stream *stream)
{
    fclose(stream->lines);
    free(stream->text);
    g_array_unref(stream->pending);
    g_hash_table_unref(stream->notices);
    tail_loss_free(stream->loss);
    g_free(stream);
}

/* Whether the filter's count is reached, or standard output has failed. */
static bool tail_stream_is_done(const struct tail_stream *stream)
{
    return stream->printed >= stream->filter->count || ferror(stdout);
}

static int compare_ends(const void *a, const void *b)
{
    int64_t left = ((const struct pending_line *)a)->end_ns;
    int64_t right = ((const struct pending_line *)b)->end_ns;
    return (left > right) - (left < right);
}

static void pending_print(struct tail_stream *stream)
{
    fflush(stream->lines);
    g_array_sort(stream->pending, compare_ends);
    for (guint i = 0; i < stream->pending->len && !tail_stream_is_done(stream); i++) {
        const struct pending_line *line = &g_array_index(stream->pending, struct pending_line, i);
        fwrite(stream->text + line->offset, 1, line->size_bytes, stdout);
        stream->printed++;
    }
    g_array_set_size(stream->pending, 0);
    rewind(stream->lines);
    fflush(stdout);
}

static bool any_matches(const GPtrArray *patterns, const char *name)
{
    for (guint i = 0; name && i < patterns->len; i++) {
        const char *pattern = patterns->pdata[i];
        if (g_str_equal(pattern, name) || name_filter_passes(pattern, name, false))
            return true;
    }
    return patterns->len == 0;
}

static void stream_add_line(struct tail_stream *stream, struct event_line line)
{
    const struct tail_filter *filter = stream->filter;
    if ((uint64_t)MAX(line.duration_ns, 0) < filter->min_ns || tail_stream_is_done(stream) ||
        !any_matches(filter->names, line.name) || !any_matches(filter->categories, line.category))
        return;
    struct pending_line pending = {event_line_end_ns(&line), (size_t)ftell(stream->lines), 0};
    (stream->is_json ? event_line_write : event_line_print)(&line, stream->start_unix_ns,
                                                            stream->lines);
    pending.size_bytes = (size_t)ftell(stream->lines) - pending.offset;
    g_array_append_val(stream->pending, pending);
    if (stream->pending->len == SORTED_LINES)
        pending_print(stream);
}

static void add_zone(void *stream, const struct zone_event *zone)
{
    if (!zone->is_open)
        stream_add_line(stream, event_line_of_zone(zone));
}

static void add_marker(void *stream, const struct marker_event *marker)
{
    stream_add_line(stream, event_line_of_marker(marker));
}

static void add_counter(void *stream, const struct counter_event *counter)
{
    stream_add_line(stream, event_line_of_counter(counter));
}

static void add_sample(void *stream, const struct sample_event *sample)
{
    stream_add_line(stream, event_line_of_sample(sample));
}

static void gaps_tell(struct tail_stream *stream, const struct recording *recording)
{
    tail_loss_tell(stream->loss, recording);
    for (guint i = 0; i < recording->notices->len; i++) {
        g_autofree char *safe = text_safe(recording->notices->pdata[i]);
        if (g_hash_table_add(stream->notices, g_strdup(safe)))
            fprintf(stderr, "tacho: %s\n", safe);
    }
}

static bool *threads_choose(const GPtrArray *patterns, const struct recording *recording)
{
    bool *chosen = g_new(bool, recording->threads->len + 1);
    for (guint i = 0; i < recording->threads->len; i++) {
        const struct thread *thread = recording->threads->pdata[i];
        g_autofree char *tid = g_strdup_printf("%u", thread->tid);
        chosen[i] = any_matches(patterns, thread->name) ||
                    g_ptr_array_find_with_equal_func((GPtrArray *)patterns, tid, g_str_equal, NULL);
    }
    return chosen;
}

static bool tail_stream_add(struct tail_stream *stream, struct recording *recording, GError **error)
{
    unsigned kinds = stream->filter->kinds;
    struct visitor visitor = {
        .state = stream,
        .zone = kinds & TAIL_ZONES ? add_zone : NULL,
        .marker = kinds & TAIL_MARKERS ? add_marker : NULL,
        .counter = kinds & TAIL_COUNTERS ? add_counter : NULL,
        .sample = kinds & TAIL_SAMPLES ? add_sample : NULL,
    };
    g_autofree bool *threads = threads_choose(stream->filter->threads, recording);
    struct filter filter = FILTER_ALL;
    filter.threads = threads;
    stream->start_unix_ns = recording->start_unix_ns;
    gaps_tell(stream, recording);
    bool is_read = recording_read(recording, &filter, &visitor, error);
    pending_print(stream);
    return is_read;
}

/* The command. */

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
            g_usleep(target_poll_ns(target) / 1000);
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
    static const struct argp_child CHILDREN[] = {{.argp = &interpreter_frames_argp}, {0}};
    static const struct argp ARGP = {.options = OPTIONS,
                                     .parser = option_parse,
                                     .args_doc = "PID",
                                     .doc = HELP,
                                     .children = CHILDREN};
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
