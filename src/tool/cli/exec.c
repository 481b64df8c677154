/* tacho exec: becomes a command, with the flight recorder on. */
#include "common/region/directory.h"
#include "tool/capture/launch.h"
#include "tool/cli/command.h"

#include <argp.h>
#include <errno.h>
#include <unistd.h>

struct exec_options {
    char **command;
    GPtrArray *setting_texts;
};

static const struct argp_option OPTIONS[] = {
    {"set", 's', "SETTINGS", 0, "Comma-separated settings, as for `tacho run`; may be repeated", 0},
    {0},
};

static const char HELP[] =
    "Examples:\n"
    "  tacho exec -- ./server --port 8080\n"
    "  tacho exec --set size=256M,parse.threshold=1ms -- ./server\n"
    "\n"
    "Becomes the command, with the flight recorder on in it and its children. Each keeps its "
    "recent history in memory of a fixed size. `tacho ps` lists them, and `tacho dump` saves one, "
    "even after a crash.";

/* NOLINTNEXTLINE(readability-non-const-parameter): argp fixes the signature. */
static error_t option_parse(int key, char *value, struct argp_state *state)
{
    struct exec_options *options = state->input;
    switch (key) {
    case 's':
        g_ptr_array_add(options->setting_texts, value);
        return 0;
    case ARGP_KEY_ARGS:
        options->command = state->argv + state->next;
        return 0;
    case ARGP_KEY_NO_ARGS:
        argp_error(state, "no command to start; write one, as in: tacho exec -- ./server");
        return 0;
    default:
        return ARGP_ERR_UNKNOWN;
    }
}

/* The program would run regardless, and its user would find out only after the crash. */
static bool directory_check(GError **error)
{
    char path[PATH_MAX];
    return (directory_prepare(path, sizeof path) && access(path, W_OK) == 0) ||
           fail(error, "cannot record into %s: %s; set TACHO_DIR to a directory of yours on tmpfs",
                path, errno == EPERM ? "it is not private to you" : g_strerror(errno));
}

static int become(const char *program, char **command, const struct settings *settings,
                  GError **error)
{
    g_auto(GStrv) environment = environment_build(settings, error);
    if (!environment || !directory_check(error))
        return EXIT_FAILURE;
    execvpe(program, command, environment);
    fail(error, "cannot run %s: %s", program, g_strerror(errno));
    return EXIT_CANNOT_RUN;
}

int command_exec(int argc, char **argv, GError **error)
{
    static const struct argp ARGP = {
        .options = OPTIONS, .parser = option_parse, .args_doc = "-- COMMAND...", .doc = HELP};
    g_autoptr(GPtrArray) setting_texts = g_ptr_array_new();
    struct exec_options options = {.setting_texts = setting_texts};
    arguments_parse(&ARGP, argc, argv, ARGP_IN_ORDER, &options);
    struct settings settings;
    settings_init(&settings);
    if (!settings_gather(&settings, setting_texts, error))
        return EXIT_USAGE;

    g_autofree char *program = program_find(options.command[0], error);
    if (program && program_has_foreign_loader(program)) {
        g_printerr("tacho: %s runs without the flight recorder, which needs a 64-bit glibc 2.35 or "
                   "later; `tacho record %d` can record it\n",
                   program, getpid());
        return become(program, options.command, &settings, error);
    }
    if (!program)
        return EXIT_NOT_FOUND;
    if (!program_check(program, PROGRAM_PRELOADS, error))
        return EXIT_CANNOT_RUN;
    return become(program, options.command, &settings, error);
}
