/* tacho record: follows a live process to disk. */
#include "tool/cli/attach.h"
#include "tool/cli/command.h"
#include "tool/recording/write/archive.h"
#include "tool/symbols/symbols.h"

#include <signal.h>

enum {
    KEY_DELAY = 0x100,
    KEY_DURATION,
    KEY_LAST,
    KEY_MAX_AGE,
    KEY_MAX_SIZE,
};

enum {
    FLUSH_INTERVAL_NS = 700000000, /* leaves time to write it within the second */
    LIFE_CHECK_INTERVAL_NS = 50000000,
    MIN_MAX_BYTES = 64 << 10,
};

struct record_options {
    const char *target;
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
     "Start with this much of the history that the process holds (default: all of it, or none "
     "with --delay or --duration)",
     0},
    {"max-age", KEY_MAX_AGE, "TIME", 0, "Delete what is older, such as 6h", 0},
    {"max-size", KEY_MAX_SIZE, "SIZE", 0, "Delete the oldest to stay within this, such as 1G", 0},
    {"quiet", 'q', NULL, 0, "Print only errors", 0},
    {0},
};

static const char HELP[] =
    "Examples:\n"
    "  tacho record 4242 -o load.tacho --delay 10s --duration 1min\n"
    "  tacho record 4242 -o /var/log/server-%p --max-age 6h --max-size 1G\n"
    "\n"
    "Follows a process to disk until it ends or you press Ctrl-C. The recording can be read "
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
    default:
        return option_target(key, value, state, &options->target);
    }
}

static bool delay(const struct target *target, uint64_t delay_ns, GError **error)
{
    uint64_t end_ns = pacing_now_ns() + delay_ns;
    for (uint64_t now_ns; (now_ns = pacing_now_ns()) < end_ns;) {
        if (!region_file_is_alive(&target->file))
            return fail(error, "%s ended during the delay; if it crashed, `tacho dump` saves it",
                        target->name);
        g_usleep(MIN(end_ns - now_ns, LIFE_CHECK_INTERVAL_NS) / 1000);
    }
    return true;
}

static void follow(const struct target *target, struct consumer *consumer, struct writer *writer,
                   uint64_t duration_ns)
{
    uint64_t now_ns = pacing_now_ns();
    uint64_t end_ns = duration_ns > 0 ? now_ns + duration_ns : UINT64_MAX;
    uint64_t flush_ns = now_ns;
    while (now_ns < end_ns && region_file_is_alive(&target->file) && !writer_has_failed(writer)) {
        consumer_poll(consumer);
        if (now_ns >= flush_ns) {
            consumer_flush(consumer, NULL);
            flush_ns = now_ns + FLUSH_INTERVAL_NS;
        }
        if (!pacing_pause(MIN(pacing_poll_ns(target), end_ns - now_ns)))
            break;
        now_ns = pacing_now_ns();
    }
    target_flush(target, consumer);
}

static void archive_fill(struct archive *archive, const char *path, const struct target *target,
                         const struct record_options *options, GError **error)
{
    if (!delay(target, options->delay_ns, error))
        return;
    pacing_catch_signals();
    signal(SIGXFSZ, SIG_IGN);
    struct symbolizer *symbolizer = symbolizer_new();
    struct resolver resolver = symbolizer_resolver(symbolizer);
    struct writer *writer = writer_start_to(archive_destination(archive), path, &resolver);
    struct consumer *consumer = target_follow(target, options->last_ns, writer_sink(writer), error);
    bool is_followed = consumer != NULL;
    if (is_followed)
        follow(target, consumer, writer, options->duration_ns);
    consumer_destroy(consumer);
    writer_finish(writer, is_followed ? error : NULL);
    symbolizer_free(symbolizer);
}

static bool record(const struct target *target, const struct record_options *options,
                   GError **error)
{
    g_autofree char *path = output_path_expand(options->output, target);
    if (target_is_at(target, path))
        return fail(error, "%s is the region itself; give -o another file", path);
    struct archive *archive = archive_open(path, options->limits, error);
    if (!archive)
        return false;
    archive_fill(archive, path, target, options, error);
    if (!archive_close(archive, error))
        return false;
    if (!options->is_quiet && !g_str_equal(path, "-"))
        output_path_announce(path, target);
    return true;
}

int command_record(int argc, char **argv, GError **error)
{
    static const struct argp ARGP = {
        .options = OPTIONS, .parser = option_parse, .args_doc = "PID", .doc = HELP};
    struct record_options options = {.last_ns = ALL_HISTORY};
    arguments_parse(&ARGP, argc, argv, 0, &options);
    struct target target;
    if (!target_open_live(&target, options.target, error))
        return EXIT_FAILURE;
    bool is_saved = record(&target, &options, error);
    target_close(&target);
    return is_saved ? EXIT_SUCCESS : EXIT_FAILURE;
}
