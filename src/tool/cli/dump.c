/* tacho dump: saves every thread's wait now, and what regions hold, live or dead. */
#include "tool/cli/attach.h"
#include "tool/cli/command.h"
#include "tool/cli/symbol_sources.h"
#include "tool/recording/write/writer.h"
#include "tool/symbols/symbols.h"
#include "tool/util/output.h"

enum {
    KEY_LAST = 0x100,
    KEY_REMOVE
};

struct dump_options {
    struct attachment attachment;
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
    "Saves the stack and wait of every thread of any processes that you may inspect, and of their "
    "descendants. Of one with a region, it saves the recent history too, even if it is dead. "
    "`tacho ps` lists those.";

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
    case ARGP_KEY_INIT:
        state->child_inputs[0] = &options->attachment;
        return 0;
    default:
        return ARGP_ERR_UNKNOWN;
    }
}

static bool history_write(struct family *family, uint64_t last_ns, int fd, const char *path,
                          GError **error)
{
    struct symbolizer *symbolizer = symbolizer_new();
    struct resolver resolver = symbolizer_resolver(symbolizer);
    struct writer *writer = writer_start(fd, path, &resolver);
    bool is_followed = family_dump(family, last_ns, writer_sink(writer), error);
    bool is_written = writer_finish(writer, is_followed ? error : NULL);
    symbolizer_free(symbolizer);
    return is_followed && is_written;
}

static bool history_save(struct family *family, uint64_t last_ns, const char *path, GError **error)
{
    struct output *output = output_open(path, error);
    if (!output)
        return false;
    if (output_is_terminal(output))
        fail(error, "a recording is not text; give -o a file, or redirect the output");
    else if (history_write(family, last_ns, output_fd(output), path, error))
        return output_commit(output, error);
    output_abort(output);
    return false;
}

static bool dump(struct family *family, const struct dump_options *options, GError **error)
{
    if (options->removes && family_is_alive(family))
        return fail(error, "%s is alive and needs its region; leave out --remove",
                    family_head(family)->name);
    g_autofree char *path = output_path_expand(options->output, family_head(family));
    if (family_is_at(family, path))
        return fail(error, "%s is the region itself; give -o another file", path);
    if (!history_save(family, options->last_ns, path, error))
        return false;
    symbol_sources_follow_up(path, options->is_quiet);
    family_notice_announce(family);
    if (!options->is_quiet && !g_str_equal(path, "-")) {
        g_autoptr(GPtrArray) live = process_tree_list(family_processes(family));
        output_path_announce(path, family_head(family), live->len);
    }
    return !options->removes || family_remove(family, error);
}

int command_dump(int argc, char **argv, GError **error)
{
    static const struct argp ARGP = {.options = OPTIONS,
                                     .parser = option_parse,
                                     .args_doc = "PID...",
                                     .doc = HELP,
                                     .children = ATTACHMENT_OPTIONS};
    struct dump_options options = {.attachment.accepts_dead = true, .last_ns = ALL_HISTORY};
    arguments_parse(&ARGP, argc, argv, 0, &options);
    struct family *family = attachment_open(&options.attachment, error);
    if (!family)
        return EXIT_FAILURE;
    bool is_saved = dump(family, &options, error);
    family_free(family);
    return is_saved ? EXIT_SUCCESS : EXIT_FAILURE;
}
