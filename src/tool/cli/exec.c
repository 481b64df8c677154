/* tacho exec: becomes a command, with the flight recorder on. front.c takes the same options. */
#include "tool/cli/command.h"
#include "tool/launch/become.h"
#include "tool/launch/environment.h"

#include <argp.h>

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

int command_exec(int argc, char **argv, GError **error)
{
    static const struct argp ARGP = {
        .options = OPTIONS, .parser = option_parse, .args_doc = "-- COMMAND...", .doc = HELP};
    g_autoptr(GPtrArray) setting_texts = g_ptr_array_new();
    struct exec_options options = {.setting_texts = setting_texts};
    arguments_parse(&ARGP, argc, argv, ARGP_IN_ORDER, &options);
    struct settings settings;
    settings_init(&settings);
    struct problem problem;
    int status = EXIT_USAGE;
    if (settings_gather(&settings, (char **)setting_texts->pdata, setting_texts->len, &problem))
        status = program_become(options.command, &settings, &problem);
    fail(error, "%s", problem.text);
    return status;
}
