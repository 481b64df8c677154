/* tacho run: records a command and its descendants into one file. */
#include "tool/capture/child.h"
#include "tool/capture/follow.h"
#include "tool/cli/command.h"
#include "tool/cli/symbol_sources.h"
#include "tool/launch/environment.h"
#include "tool/launch/program.h"
#include "tool/recording/chunks/chunk_file.h"
#include "tool/recording/write/writer.h"
#include "tool/report/text/run_summary.h"
#include "tool/symbols/debuginfod.h"
#include "tool/util/output.h"
#include "tool/util/text.h"

#include <argp.h>
#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

enum {
    DEFAULT_RATE_HZ = 1000
};

struct run {
    char **command;
    const char *output_path;
    GPtrArray *setting_texts;
    bool is_quiet;
    bool lacks_preload;
    enum follow_until until;

    struct settings settings;
    const char *program;
    struct child child;
};

static const struct argp_option OPTIONS[] = {
    {"output", 'o', "FILE", 0, "Save to FILE (default: the program's name and .tacho)", 0},
    {"set", 's', "SETTINGS", 0, "Comma-separated settings; may be repeated", 0},
    {"until", 'u', "END", 0,
     "Record until the `command` ends, or `all` that it started (default: all if it starts a "
     "daemon and exits)",
     0},
    {"quiet", 'q', NULL, 0, "Print no summary", 0},
    {0},
};

static const char HELP[] =
    "Examples:\n"
    "  tacho run -- sqlite3 big.db 'select count(*) from t'\n"
    "  tacho run -o build.tacho -- make -j8\n"
    "  tacho run -- pg_ctl -D data start\n"
    "  tacho run --set rate=250,parse.threshold=1ms -- ./server\n"
    "\n"
    "Records a command and its children into one file, and exits with its status.\v"
    "Settings:\n"
    "  rate=1000            samples per second of each thread's CPU time, or off\n"
    "  size=64M             memory for each process\n"
    "  signal=URG           the signal that sampling uses\n"
    "  service=auto         whether Tacho may run a thread in the program\n"
    "  NAME.threshold=1ms   record only zones that last this long\n"
    "  NAME.enabled=off     NAME is a zone, a marker, a category or *\n"
    "  file=tacho.conf      settings from a file\n"
    "`tacho help set` lists them all.";

/* NOLINTNEXTLINE(readability-non-const-parameter): argp fixes the signature. */
static error_t option_parse(int key, char *value, struct argp_state *state)
{
    struct run *run = state->input;
    switch (key) {
    case 'o':
        if (strcmp(value, "-") == 0)
            argp_error(state, "standard output belongs to the program; give -o a file");
        run->output_path = value;
        return 0;
    case 's':
        g_ptr_array_add(run->setting_texts, value);
        return 0;
    case 'u':
        if (g_ascii_strcasecmp(g_strstrip(value), "command") == 0)
            run->until = UNTIL_COMMAND_ENDS;
        else if (g_ascii_strcasecmp(value, "all") == 0)
            run->until = UNTIL_ALL_END;
        else
            argp_error(state, "--until takes command or all");
        return 0;
    case 'q':
        run->is_quiet = true;
        return 0;
    case ARGP_KEY_ARGS:
        run->command = state->argv + state->next;
        return 0;
    case ARGP_KEY_NO_ARGS:
        argp_error(state, "no command to record; write one, as in: tacho run -- ./server");
        return 0;
    default:
        return ARGP_ERR_UNKNOWN;
    }
}

/* Keeps our files off a standard descriptor that the caller closed. The child finds it closed. */
static void standard_descriptors_reserve(void)
{
    int fd;
    do
        fd = open("/dev/null", O_RDWR | O_CLOEXEC);
    while (fd >= 0 && fd <= STDERR_FILENO);
    if (fd >= 0)
        close(fd);
}

static bool child_follow(struct run *run, const struct run_directory *directory, int fd,
                         GError **error)
{
    struct symbolizer *symbolizer = symbolizer_new();
    struct resolver resolver = symbolizer_resolver(symbolizer);
    struct writer *writer = writer_start(fd, run->output_path, &resolver);
    struct follow_options options = {.program = run->program,
                                     .settings = &run->settings,
                                     .directory = directory,
                                     .sink = writer_sink(writer),
                                     .until = run->until,
                                     .lacks_preload = run->lacks_preload};
    bool is_collected = follow_child(&run->child, &options, error);
    bool is_written = writer_finish(writer, is_collected ? error : NULL);
    symbolizer_free(symbolizer);
    return is_collected && is_written;
}

static char **environment_build(const struct run *run, GError **error)
{
    struct variables variables;
    struct problem problem;
    if (!variables_make(&variables, &run->settings, !run->lacks_preload, &problem)) {
        fail(error, "%s", problem.text);
        return NULL;
    }
    char **environment = g_get_environ();
    for (size_t i = 0; i < variables.count; i++)
        environment =
            g_environ_setenv(environment, variables.items[i].name, variables.items[i].value, true);
    variables_free(&variables);
    return environment;
}

/* Returns the exit status. */
static int child_record(struct run *run, int fd, GError **error)
{
    run->lacks_preload = command_is_alone();
    if (run->lacks_preload)
        fputs("tacho: recording from outside only, since the self-contained command has no library "
              "to preload. Lock and I/O markers, the heap and crash stacks need Tacho installed.\n",
              stderr);
    g_auto(GStrv) environment = environment_build(run, error);
    struct run_directory directory;
    if (!environment || !run_directory_create(&directory, error))
        return EXIT_FAILURE;
    environment = run_directory_export(&directory, environment);
    if (child_start(&run->child, run->program, run->command, environment, error))
        child_follow(run, &directory, fd, error);
    run_directory_remove(&directory);
    return run->child.has_ended ? child_exit_status(&run->child) : EXIT_CANNOT_RUN;
}

static void summary_print(const char *path)
{
    g_autoptr(GError) error = NULL;
    struct recording *recording = recording_open(path, NULL, &error);
    if (!recording || !run_summary_print(stderr, recording, &error)) {
        g_autofree char *message = text_safe(error->message);
        fprintf(stderr, "tacho: no summary: %s\n", message);
    }
    recording_close(recording);
}

/* In a process of its own: the recording is saved, so nothing that happens to the summary, not even
 * a crash or the kernel's killing it for lack of memory, may change the exit status. */
static void summary_print_apart(const char *path)
{
    pid_t parent = getpid();
    pid_t pid = fork();
    if (pid == 0) {
        prctl(PR_SET_PDEATHSIG, SIGKILL);
        if (getppid() == parent)
            summary_print(path);
        _exit(EXIT_SUCCESS);
    }
    int status = 0;
    if (pid < 0)
        fprintf(stderr, "tacho: no summary: cannot start a process for it: %s\n",
                g_strerror(errno));
    else if (TEMP_FAILURE_RETRY(waitpid(pid, &status, 0)) == pid && WIFSIGNALED(status))
        fprintf(stderr,
                "tacho: no summary: the process that made it was ended by SIG%s, as happens when "
                "memory runs out. The recording is whole.\n",
                sigabbrev_np(WTERMSIG(status)) ?: "RT");
}

static void summary_show(const char *path)
{
    struct stat file;
    if (stat(path, &file) != 0 || !S_ISREG(file.st_mode))
        return;
    fputc('\n', stderr);
    summary_print_apart(path);
    g_autofree char *word = text_shell_path(path);
    fprintf(stderr,
            "\nSaved %s (%s). To look further:\n"
            "  tacho report %s\n"
            "  tacho export %s --format firefox -o profile.json\n",
            word, text_bytes((uint64_t)file.st_size).text, word, word);
}

static void abandoned_show(const char *path)
{
    g_autoptr(GPtrArray) abandoned = output_list_abandoned(path);
    for (guint i = 0; i < abandoned->len; i++) {
        g_autofree char *word = text_shell_path(abandoned->pdata[i]);
        fprintf(stderr, "tacho: an earlier run was killed; what it had written is kept in %s\n",
                word);
    }
}

static bool has_whole_chunk(int fd)
{
    struct stat status;
    if (fstat(fd, &status) != 0 || !S_ISREG(status.st_mode))
        return false;
    g_autofree char *path = g_strdup_printf("/proc/self/fd/%d", fd);
    struct chunk_file file;
    struct cursor body;
    bool has_chunk = chunk_file_open(&file, path, NULL) && chunk_file_next(&file, &body, NULL);
    chunk_file_close(&file);
    return has_chunk;
}

/* The recording is saved by now, so Ctrl-C may end this. */
static void run_conclude(struct run *run)
{
    if (run->is_quiet && !debuginfod_is_set())
        return;
    child_release_signals(&run->child);
    symbol_sources_follow_up(run->output_path, run->is_quiet);
    if (run->is_quiet)
        return;
    summary_show(run->output_path);
    abandoned_show(run->output_path);
}

static int run_save(struct run *run, GError **error)
{
    if (output_is_same_file(run->output_path, run->program)) {
        fail(error, "%s is the program itself; give -o another file", run->output_path);
        return EXIT_FAILURE;
    }
    standard_descriptors_reserve();
    struct output *output = output_open(run->output_path, error);
    if (!output)
        return EXIT_FAILURE;
    int status = child_record(run, output_fd(output), error);
    if (*error && has_whole_chunk(output_fd(output))) {
        output_keep_partial(output, error);
    } else if (*error) {
        output_abort(output);
    } else if (output_commit(output, error)) {
        run_conclude(run);
    }
    return status;
}

/* Returns the exit status of a failure. */
static int run_prepare(struct run *run, char program[PATH_MAX], struct problem *problem)
{
    const GPtrArray *texts = run->setting_texts;
    if (!settings_gather(&run->settings, (char **)texts->pdata, texts->len, problem))
        return EXIT_USAGE;
    if (!program_find(run->command[0], program, problem))
        return EXIT_NOT_FOUND;
    return program_check(program, PROGRAM_RUNS, problem) ? EXIT_SUCCESS : EXIT_CANNOT_RUN;
}

int command_run(int argc, char **argv, GError **error)
{
    static const struct argp ARGP = {
        .options = OPTIONS, .parser = option_parse, .args_doc = "-- COMMAND...", .doc = HELP};
    g_autoptr(GPtrArray) setting_texts = g_ptr_array_new();
    struct run run = {.setting_texts = setting_texts};
    arguments_parse(&ARGP, argc, argv, ARGP_IN_ORDER, &run);
    settings_init(&run.settings);
    run.settings.rate_hz = DEFAULT_RATE_HZ;
    char program[PATH_MAX];
    struct problem problem;
    int status = run_prepare(&run, program, &problem);
    if (status != EXIT_SUCCESS) {
        fail(error, "%s", problem.text);
        return status;
    }
    run.program = program;
    if (!program_check(program, PROGRAM_IS_PLAIN, &problem)) {
        g_autofree char *message = text_safe(problem.text);
        fprintf(stderr,
                "tacho: %s. From outside it gets no markers, and stacks only if tacho may trace "
                "it.\n",
                message);
    }

    g_autofree char *name = g_path_get_basename(program);
    g_autofree char *default_path = g_strconcat(name, ".tacho", NULL);
    if (!run.output_path)
        run.output_path = default_path;
    return run_save(&run, error);
}
