/* tacho dump: saves what a region holds, of a live process or a dead one. */
#include "tool/cli/attach.h"
#include "tool/cli/command.h"
#include "tool/recording/write/writer.h"
#include "tool/symbols/symbols.h"
#include "tool/util/output.h"

#include <errno.h>
#include <unistd.h>

enum {
    KEY_LAST = 0x100,
    KEY_REMOVE
};

struct dump_options {
    const char *target;
    const char *output;
    uint64_t last_ns;
    bool removes;
    bool is_quiet;
};

static const struct argp_option OPTIONS[] = {
    {"output", 'o', "FILE", 0,
     "Save to FILE, where %p is the PID and %t the time; - is standard output (default: "
     "PROGRAM-%p-%t.tacho)",
     0},
    {"last", KEY_LAST, "TIME", 0, "Only this much history, up to now or to the process's death", 0},
    {"remove", KEY_REMOVE, NULL, 0, "Free a dead process's region once it is saved", 0},
    {"quiet", 'q', NULL, 0, "Print only errors", 0},
    {0},
};

static const char HELP[] =
    "Examples:\n"
    "  tacho dump 4242 -o crash.tacho\n"
    "  tacho dump 4242 --last 10s -o spike-%t.tacho\n"
    "\n"
    "Saves the recent history of a process that is running, hung, stopped or dead. The process "
    "does no work for it. `tacho ps` lists the processes.";

static error_t option_parse(int key, char *value, struct argp_state *state)
{
    struct dump_options *options = state->input;
    switch (key) {
    case 'o':
        options->output = value;
        return 0;
    case 'q':
        options->is_quiet = true;
        return 0;
    case KEY_LAST:
        options->last_ns = option_positive_duration(state, "--last", value);
        return 0;
    case KEY_REMOVE:
        options->removes = true;
        return 0;
    default:
        return option_target(key, value, state, &options->target);
    }
}

static bool history_write(const struct target *target, uint64_t last_ns, int fd, const char *path,
                          GError **error)
{
    struct symbolizer *symbolizer = symbolizer_new();
    struct resolver resolver = symbolizer_resolver(symbolizer);
    struct writer *writer = writer_start(fd, path, &resolver);
    struct consumer *consumer = target_follow(target, last_ns, writer_sink(writer), error);
    bool is_followed = consumer != NULL;
    if (is_followed)
        target_flush(target, consumer);
    consumer_destroy(consumer);
    bool is_written = writer_finish(writer, is_followed ? error : NULL);
    symbolizer_free(symbolizer);
    return is_followed && is_written;
}

static bool history_save(const struct target *target, uint64_t last_ns, const char *path,
                         GError **error)
{
    struct output *output = output_open(path, error);
    if (!output)
        return false;
    if (output_is_terminal(output))
        fail(error, "a recording is not text; give -o a file, or redirect the output");
    else if (history_write(target, last_ns, output_fd(output), path, error))
        return output_commit(output, error);
    output_abort(output);
    return false;
}

static bool dump(const struct target *target, const struct dump_options *options, GError **error)
{
    if (options->removes && region_file_is_alive(&target->file))
        return fail(error, "%s is alive and needs its region; leave out --remove", target->name);
    g_autofree char *path = output_path_expand(options->output, target);
    if (target_is_at(target, path))
        return fail(error, "%s is the region itself; give -o another file", path);
    if (!history_save(target, options->last_ns, path, error))
        return false;
    if (!options->is_quiet && !g_str_equal(path, "-"))
        output_path_announce(path, target);
    return !options->removes || unlink(target->path) == 0 ||
           fail(error, "cannot remove %s: %s", target->path, g_strerror(errno));
}

int command_dump(int argc, char **argv, GError **error)
{
    static const struct argp ARGP = {
        .options = OPTIONS, .parser = option_parse, .args_doc = "PID", .doc = HELP};
    struct dump_options options = {.last_ns = ALL_HISTORY};
    arguments_parse(&ARGP, argc, argv, 0, &options);
    struct target target;
    if (!target_open(&target, options.target, error))
        return EXIT_FAILURE;
    bool is_saved = dump(&target, &options, error);
    target_close(&target);
    return is_saved ? EXIT_SUCCESS : EXIT_FAILURE;
}
