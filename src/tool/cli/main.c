/* Picks the command, and prints the error that it returns. */
#include <argp.h>
#include <errno.h>
#include <malloc.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <unistd.h>

#include "common/settings/spelling.h"
#include "tool/cli/command.h"
#include "tool/cli/out_of_memory.h"
#include "tool/symbols/debuginfod.h"
#include "tool/util/log.h"

/* Regions and programs are read through mappings, and someone else can cut such a file short. */

static void page_replace(int number, siginfo_t *info, __attribute__((unused)) void *context)
{
    static const char WARNING[] = "tacho: a file was cut short while it was being read; what was "
                                  "in its lost part is left out\n";
    static atomic_flag has_warned;
    uintptr_t page_bytes = (uintptr_t)getpagesize();
    void *page = (void *)((uintptr_t)info->si_addr / page_bytes * page_bytes);
    if (info->si_code != BUS_ADRERR ||
        mmap(page, page_bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED, -1,
             0) != page) {
        signal(number, SIG_DFL);
        raise(number);
    } else if (!atomic_flag_test_and_set(&has_warned)) {
        (void)!write(STDERR_FILENO, WARNING, sizeof WARNING - 1);
    }
}

/* From now on, the truncated part of a mapped file reads as zeroes, with one warning, where it
 * would have ended the command with SIGBUS. Readers treat zeroes as damage. */
static void sigbus_guard_install(void)
{
    struct sigaction before;
    /* An ignored signal is something that `tacho run` must pass on as it found it. */
    if (sigaction(SIGBUS, NULL, &before) == 0 && before.sa_handler != SIG_IGN)
        sigaction(SIGBUS, &(struct sigaction){.sa_sigaction = page_replace, .sa_flags = SA_SIGINFO},
                  NULL);
}

extern const char LICENSE_NOTICES[]; /* written by Notices.cmake */

#define GROUP "fleet"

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
    "  tacho why server.tacho               see what made the slow requests slow\n"
    "  tacho view server.tacho              open it in the Firefox Profiler\n"
    "\n"
    "Tacho is a flight recorder and profiler for native Linux programs.\n"
    "\n"
    "Usage: tacho COMMAND [ARGUMENT...]\n"
    "       tacho --version | --licenses\n"
    "\n"
    "Commands:\n";

static char *typed_name_new(const struct command *command)
{
    return g_strdelimit(g_strdup(command->name), "_", ' ');
}

static void commands_print(FILE *stream, const char *prefix)
{
    for (size_t i = 0; i < G_N_ELEMENTS(COMMAND_TABLE); i++) {
        g_autofree char *name = typed_name_new(&COMMAND_TABLE[i]);
        if (g_str_has_prefix(name, prefix))
            fprintf(stream, "  %-13s %s\n", name, COMMAND_TABLE[i].summary);
    }
}

static void overview_print(FILE *stream)
{
    fputs(INTRODUCTION, stream);
    commands_print(stream, "");
}

static int group_print(bool was_asked)
{
    FILE *stream = was_asked ? stdout : stderr;
    fputs("Examples:\n  tacho fleet report -l service=api --since 12h\n\nUsage: tacho fleet "
          "COMMAND [ARGUMENT...]\n\nCommands:\n",
          stream);
    commands_print(stream, GROUP);
    return was_asked ? EXIT_SUCCESS : EXIT_USAGE;
}

static bool is_option(const char *argument, const char *brief, const char *full)
{
    return strcmp(argument, brief) == 0 || strcmp(argument, full) == 0;
}

static const struct command *command_find(const char *name, GError **error)
{
    struct spelling spelling = {.typed = name};
    for (size_t i = 0; i < G_N_ELEMENTS(COMMAND_TABLE); i++) {
        g_autofree char *own = typed_name_new(&COMMAND_TABLE[i]);
        if (g_ascii_strcasecmp(name, own) == 0)
            return &COMMAND_TABLE[i];
        spelling_offer(&spelling, COMMAND_TABLE[i].name);
    }
    g_autofree char *nearest =
        spelling.nearest ? g_strdelimit(g_strdup(spelling.nearest), "_", ' ') : NULL;
    if (nearest)
        fail(error, "'%s' is not a command; did you mean 'tacho %s'?", name, nearest);
    else
        fail(error, "'%s' is not a command; 'tacho --help' lists them", name);
    return NULL;
}

/* argv[0] is the command's name as it was typed. */
static int command_dispatch(int argc, char **argv, GError **error)
{
    bool is_group = g_ascii_strcasecmp(argv[0], GROUP) == 0;
    if (is_group && (argc == 1 || argv[1][0] == '-'))
        return group_print(argc > 1 && is_option(argv[1], "-h", "--help"));
    g_autofree char *typed = g_strconcat(argv[0], is_group ? " " : NULL, argv[1], NULL);
    const struct command *command = command_find(typed, error);
    if (!command)
        return EXIT_USAGE;
    g_autofree char *title = g_strdelimit(g_strconcat("tacho ", command->name, NULL), "_", ' ');
    argc -= is_group;
    argv += is_group;
    argv[0] = title;
    return command->main(argc, argv, error);
}

static int command_help(int argc, char **argv, GError **error)
{
    if (argc > 2 && g_ascii_strcasecmp(argv[1], GROUP) == 0)
        return command_dispatch(3, (char *[]){argv[1], argv[2], "--help", NULL}, error);
    if (argc > 1 && argv[1][0] != '-')
        return command_dispatch(2, (char *[]){argv[1], "--help", NULL}, error);
    overview_print(stdout);
    return EXIT_SUCCESS;
}

/* Runs at exit, because argp exits by itself after --help. */
static void standard_output_check(void)
{
    if (fflush(stdout) == 0 && !ferror(stdout))
        return;
    fprintf(stderr, "tacho: cannot write standard output: %s\n", g_strerror(errno));
    _exit(EXIT_FAILURE);
}

/* A thread's own arena would reserve 64 MiB of a limited address space. */
static void arenas_limit(void)
{
    struct rlimit limit;
    if (getrlimit(RLIMIT_AS, &limit) == 0 && limit.rlim_cur != RLIM_INFINITY)
        mallopt(M_ARENA_MAX, 1);
}

int main(int argc, char **argv)
{
    argp_err_exit_status = EXIT_USAGE;
    sigbus_guard_install();
    out_of_memory_guard_install();
    arenas_limit();
    atexit(standard_output_check);
    if (argc < 2) {
        overview_print(stderr);
        return EXIT_USAGE;
    }
    if (is_option(argv[1], "-V", "--version")) {
        puts("tacho " TACHO_VERSION_TEXT);
        return EXIT_SUCCESS;
    }
    if (strcmp(argv[1], "--licenses") == 0) {
        fputs(LICENSE_NOTICES, stdout);
        return EXIT_SUCCESS;
    }
    g_autoptr(GError) error = NULL;
    int status = is_option(argv[1], "-h", "--help") ? command_help(argc - 1, argv + 1, &error)
                                                    : command_dispatch(argc - 1, argv + 1, &error);
    if (error)
        log_print("%s", error->message);
    status = error && status == EXIT_SUCCESS ? EXIT_FAILURE : status;
    if (debuginfod_abandon()) {
        standard_output_check();
        _exit(status);
    }
    return status;
}
