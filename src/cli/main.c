/* Picks the command, and prints the error that it returns. */
#include "base/text.h"
#include "cli/command.h"
#include "format/spelling.h"

#include <argp.h>
#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

struct command {
    const char *name;
    const char *summary;
    command_main *main;
};

static command_main command_help;

static const struct command COMMAND_TABLE[] = {
#define X(name, summary) {#name, summary, command_##name},
    COMMANDS(X) X(help, "Show the options of a command, with examples")
#undef X
};

static const char INTRODUCTION[] =
    "Examples:\n"
    "  tacho run -- ./server --port 8080    profile a program into server.tacho\n"
    "  tacho report server.tacho            see where the time went\n"
    "  tacho export server.tacho --format firefox -o profile.json\n"
    "\n"
    "Tacho is a flight recorder and profiler for native Linux programs.\n"
    "\n"
    "Usage: tacho COMMAND [ARGUMENT...]\n"
    "       tacho --version\n"
    "\n"
    "Commands:\n";

static void overview_print(FILE *stream)
{
    fputs(INTRODUCTION, stream);
    for (size_t i = 0; i < G_N_ELEMENTS(COMMAND_TABLE); i++)
        fprintf(stream, "  %-8s %s\n", COMMAND_TABLE[i].name, COMMAND_TABLE[i].summary);
}

static const struct command *command_find(const char *name, GError **error)
{
    struct spelling spelling = {.typed = name};
    for (size_t i = 0; i < G_N_ELEMENTS(COMMAND_TABLE); i++) {
        if (g_ascii_strcasecmp(name, COMMAND_TABLE[i].name) == 0)
            return &COMMAND_TABLE[i];
        spelling_offer(&spelling, COMMAND_TABLE[i].name);
    }
    if (spelling.nearest)
        fail(error, "'%s' is not a command; did you mean 'tacho %s'?", name, spelling.nearest);
    else
        fail(error, "'%s' is not a command; 'tacho --help' lists them", name);
    return NULL;
}

/* argv[0] is the command's name as it was typed. */
static int command_dispatch(int argc, char **argv, GError **error)
{
    const struct command *command = command_find(argv[0], error);
    if (!command)
        return EXIT_USAGE;
    g_autofree char *title = g_strconcat("tacho ", command->name, NULL);
    argv[0] = title;
    return command->main(argc, argv, error);
}

static int command_help(int argc, char **argv, GError **error)
{
    if (argc > 1 && argv[1][0] != '-')
        return command_dispatch(2, (char *[]){argv[1], "--help", NULL}, error);
    overview_print(stdout);
    return EXIT_SUCCESS;
}

static void message_print(const char *message)
{
    g_autofree char *safe = text_safe(message);
    fprintf(stderr, "tacho: %s\n", safe);
}

/* Runs at exit, because argp exits by itself after --help. */
static void standard_output_check(void)
{
    if (fflush(stdout) == 0 && !ferror(stdout))
        return;
    fprintf(stderr, "tacho: cannot write standard output: %s\n", g_strerror(errno));
    _exit(EXIT_FAILURE);
}

static bool is_option(const char *argument, const char *brief, const char *full)
{
    return strcmp(argument, brief) == 0 || strcmp(argument, full) == 0;
}

int main(int argc, char **argv)
{
    argp_err_exit_status = EXIT_USAGE;
    atexit(standard_output_check);
    if (argc < 2) {
        overview_print(stderr);
        return EXIT_USAGE;
    }
    if (is_option(argv[1], "-V", "--version")) {
        puts("tacho " TACHO_VERSION_TEXT);
        return EXIT_SUCCESS;
    }
    g_autoptr(GError) error = NULL;
    int status = is_option(argv[1], "-h", "--help") ? command_help(argc - 1, argv + 1, &error)
                                                    : command_dispatch(argc - 1, argv + 1, &error);
    if (error)
        message_print(error->message);
    return error && status == EXIT_SUCCESS ? EXIT_FAILURE : status;
}
