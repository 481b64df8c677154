/* tacho record: follows live processes to disk. */
#include "common/settings/name_filter.h"
#include "tool/analysis/unmatched.h"
#include "tool/cli/attach.h"
#include "tool/cli/command.h"
#include "tool/cli/symbol_sources.h"
#include "tool/recording/read/recording.h"
#include "tool/recording/write/archive.h"
#include "tool/symbols/symbols.h"
#include "tool/util/log.h"

#include <signal.h>

enum {
    KEY_DELAY = 0x100,
    KEY_DURATION,
    KEY_LAST,
    KEY_MAX_AGE,
    KEY_MAX_SIZE,
};

enum {
    DEFAULT_RATE_HZ = 1000,
    FLUSH_INTERVAL_NS = 700000000, /* leaves time to write it within the second */
    LIFE_CHECK_INTERVAL_NS = 50000000,
    MIN_MAX_BYTES = 64 << 10,
};

struct record_options {
    struct attachment attachment;
    const char *output;
    uint64_t delay_ns;
    uint64_t duration_ns;
    uint64_t last_ns;
    struct archive_limits limits;
    bool is_quiet;
};

static const struct argp_option OPTIONS[] = {
    {"output", 'o', "PATH", 0,
     "Save to PATH, where %p is the PID and %t the time (default: PROGRAM-%p-%t.tacho)", 0},
    {"delay", KEY_DELAY, "TIME", 0, "Wait this long before starting", 0},
    {"duration", KEY_DURATION, "TIME", 0, "Stop after this long", 0},
    {"last", KEY_LAST, "TIME", 0,
     "Start with this much of the history that regions hold (default: all of it, or none "
     "with --delay or --duration)",
     0},
    {"max-age", KEY_MAX_AGE, "TIME", 0, "Delete what is older, such as 6h", 0},
    {"max-size", KEY_MAX_SIZE, "SIZE", 0, "Delete the oldest to stay within this, such as 1G", 0},
    {"quiet", 'q', NULL, 0, "Print only errors", 0},
    {0},
};

static const char HELP[] =
    "Examples:\n"
    "  tacho record $(pidof nginx) --set rate=200\n"
    "  tacho record 4242 -o load.tacho --delay 10s --duration 1min\n"
    "  tacho record 4242 -o /var/log/server-%p --max-age 6h --max-size 1G\n"
    "\n"
    "Records any processes that you may inspect, with their descendants, until all have ended or "
    "you press Ctrl-C. One without a region is sampled from outside, at 1000 Hz. The recording can "
    "be read "
    "meanwhile, and if this command is killed it lacks at most its last second.\v"
    "With --max-age or --max-size, PATH is a directory of parts. The other commands read it as "
    "one recording.";

static error_t option_parse(int key, char *value, struct argp_state *state)
{
    struct record_options *options = state->input;
    switch (key) {
    case 'o':
        options->output = value;
        return 0;
    case 'q':
        options->is_quiet = true;
        return 0;
    case KEY_DELAY:
        options->delay_ns = option_duration(state, "--delay", value);
        return 0;
    case KEY_DURATION:
        options->duration_ns = option_positive_duration(state, "--duration", value);
        return 0;
    case KEY_LAST:
        options->last_ns = option_duration(state, "--last", value);
        return 0;
    case KEY_MAX_AGE:
        options->limits.max_age_ns = option_positive_duration(state, "--max-age", value);
        return 0;
    case KEY_MAX_SIZE:
        options->limits.max_bytes = option_size(state, "--max-size", value);
        if (options->limits.max_bytes < MIN_MAX_BYTES)
            argp_error(state, "--max-size is too small for a recording; give at least 64K");
        return 0;
    case ARGP_KEY_END:
        if (g_strcmp0(options->output, "-") == 0 &&
            (options->limits.max_bytes || options->limits.max_age_ns))
            argp_error(state, "nothing can be deleted from standard output; give -o a path");
        if (options->last_ns == ALL_HISTORY && (options->delay_ns || options->duration_ns))
            options->last_ns = 0;
        return 0;
    case ARGP_KEY_INIT:
        state->child_inputs[0] = &options->attachment;
        return 0;
    default:
        return ARGP_ERR_UNKNOWN;
    }
}

static bool delay(struct family *family, uint64_t delay_ns, GError **error)
{
    uint64_t end_ns = pacing_now_ns() + delay_ns;
    for (uint64_t now_ns; (now_ns = pacing_now_ns()) < end_ns;) {
        if (!family_is_alive(family))
            return fail(error, "%s ended during the delay; if it crashed, `tacho dump` saves it",
                        family_head(family)->name);
        g_usleep(MIN(end_ns - now_ns, LIFE_CHECK_INTERVAL_NS) / 1000);
    }
    return true;
}

static void follow(struct family *family, struct writer *writer, uint64_t duration_ns)
{
    uint64_t now_ns = pacing_now_ns();
    uint64_t end_ns = duration_ns > 0 ? now_ns + duration_ns : UINT64_MAX;
    uint64_t flush_ns = now_ns;
    for (;;) {
        uint64_t poll_ns = family_poll(family);
        uint64_t drain_ns = family_drain(family);
        family_notice_announce(family);
        if (now_ns >= flush_ns) {
            family_flush_regions(family);
            flush_ns = now_ns + FLUSH_INTERVAL_NS;
        }
        if (now_ns >= end_ns || !family_is_alive(family) || writer_has_failed(writer))
            return;
        bool is_interrupted = !pacing_pause(MIN(MIN(poll_ns, drain_ns), end_ns - now_ns));
        now_ns = pacing_now_ns();
        end_ns = is_interrupted ? now_ns : end_ns;
    }
}

static void archive_fill(struct archive *archive, const char *path, struct family *family,
                         const struct record_options *options, GError **error)
{
    if (!delay(family, options->delay_ns, error))
        return;
    pacing_catch_signals();
    signal(SIGXFSZ, SIG_IGN);
    struct symbolizer *symbolizer = symbolizer_new();
    struct resolver resolver = symbolizer_resolver(symbolizer);
    struct writer *writer = writer_start_to(archive_destination(archive), path, &resolver);
    bool is_followed = family_follow(family, options->last_ns, writer_sink(writer), error);
    if (is_followed)
        follow(family, writer, options->duration_ns);
    family_finish(family);
    writer_finish(writer, is_followed ? error : NULL);
    symbolizer_free(symbolizer);
}

/* Only names typed for this command are worth opening the file again for. */
static void unmatched_tell(const struct settings *settings, const char *path)
{
    bool has_names = settings->rule_count > 0 ||
                     !name_filter_is_default(settings->sample_threads) ||
                     !name_filter_is_default(settings->marker_threads);
    struct recording *recording = has_names && g_file_test(path, G_FILE_TEST_IS_REGULAR)
                                      ? recording_open(path, NULL, NULL)
                                      : NULL;
    if (!recording)
        return;
    g_autoptr(GPtrArray) sentences = unmatched_find(recording);
    for (guint i = 0; i < sentences->len; i++)
        log_print("%s", (const char *)sentences->pdata[i]);
    recording_close(recording);
}

static bool record(struct family *family, const struct record_options *options, GError **error)
{
    g_autofree char *path = output_path_expand(options->output, family_head(family));
    if (family_is_at(family, path))
        return fail(error, "%s is the region itself; give -o another file", path);
    struct archive *archive = archive_open(path, options->limits, error);
    if (!archive)
        return false;
    archive_fill(archive, path, family, options, error);
    if (!archive_close(archive, error))
        return false;
    symbol_sources_follow_up(path, options->is_quiet);
    if (!options->is_quiet && !g_str_equal(path, "-")) {
        unmatched_tell(&options->attachment.settings, path);
        output_path_announce(path, family_head(family), 0);
    }
    return true;
}

int command_record(int argc, char **argv, GError **error)
{
    static const struct argp ARGP = {.options = OPTIONS,
                                     .parser = option_parse,
                                     .args_doc = "PID...",
                                     .doc = HELP,
                                     .children = ATTACHMENT_OPTIONS};
    struct record_options options = {.attachment.rate_hz = DEFAULT_RATE_HZ, .last_ns = ALL_HISTORY};
    arguments_parse(&ARGP, argc, argv, 0, &options);
    struct family *family = attachment_open(&options.attachment, error);
    if (!family)
        return EXIT_FAILURE;
    bool is_saved = record(family, &options, error);
    family_free(family);
    return is_saved ? EXIT_SUCCESS : EXIT_FAILURE;
}
