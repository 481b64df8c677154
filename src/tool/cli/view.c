/* `tacho view`: serves an export on loopback and opens a viewer on it. */
#include "tool/cli/attach.h"
#include "tool/cli/command.h"
#include "tool/cli/input.h"
#include "tool/cli/option_values.h"
#include "tool/export/export.h"
#include "tool/export/spool.h"
#include "tool/export/warnings.h"
#include "tool/util/http_server.h"
#include "tool/util/text.h"

#include <errno.h>
#include <inttypes.h>
#include <stdlib.h>
#include <unistd.h>

static const struct viewer {
    const char *format;
    const char *origin;
    const char *route; /* is followed by the file's address */
    const char *port;
    const char *type;
    uint64_t max_bytes;
} VIEWERS[] = {
    /* It parses the file as one string, and V8's longest is just under 512 MiB. */
    {"firefox", "https://profiler.firefox.com", "/from-url/", "0", "application/json", 400 << 20},
    /* Its security policy allows no other port, and its memory is that of a 32-bit program. */
    {"perfetto", "https://ui.perfetto.dev", "/#!/?url=", "9001", "application/octet-stream",
     600 << 20},
};

enum key {
    KEY_WITH = 0x100,
    KEY_LISTEN,
    KEY_MAX_SIZE,
    KEY_NO_BROWSER
};

struct view_options {
    const char *path;
    const struct viewer *viewer;
    const char *listen;
    uint64_t max_bytes;
    bool opens_browser;
    struct input_options input;
};

struct offer {
    const struct viewer *viewer;
    char *path;
    int fd;
};

static const char DESCRIPTION[] =
    "Open a recording in the Firefox Profiler or in Perfetto. The viewer runs in your browser and "
    "fetches the recording from this command, over loopback, until Ctrl-C.\n"
    "\n"
    "Examples:\n"
    "  tacho view server.tacho\n"
    "  tacho view server.tacho --with perfetto --from 4s --to 5s";

static const struct argp_option OPTIONS[] = {
    {"with", KEY_WITH, "VIEWER", 0, "firefox (the default) or perfetto", 0},
    {"listen", KEY_LISTEN, "PORT", 0, "Serve on this port, as for an SSH tunnel", 0},
    {"max-size", KEY_MAX_SIZE, "SIZE", 0,
     "The most to give the viewer (default: 400M; perfetto 600M)", 0},
    {"no-browser", KEY_NO_BROWSER, NULL, 0, "Only print the address", 0},
    {0},
};

static const struct viewer *viewer_parse(const struct argp_state *state, const char *text)
{
    for (size_t i = 0; i < G_N_ELEMENTS(VIEWERS); i++) {
        if (g_ascii_strcasecmp(text, VIEWERS[i].format) == 0)
            return &VIEWERS[i];
    }
    option_refuse(state, "--with", text, "firefox or perfetto");
    return NULL;
}

static error_t option_parse(int key, char *argument, struct argp_state *state)
{
    struct view_options *options = state->input;
    switch (key) {
    case ARGP_KEY_INIT:
        state->child_inputs[0] = &options->input;
        return 0;
    case KEY_WITH:
        options->viewer = viewer_parse(state, g_strstrip(argument));
        return 0;
    case KEY_LISTEN:
        options->listen = argument;
        return 0;
    case KEY_MAX_SIZE:
        options->max_bytes = option_size(state, "--max-size", argument);
        return 0;
    case KEY_NO_BROWSER:
        options->opens_browser = false;
        return 0;
    default:
        return option_recording(key, argument, state, &options->path);
    }
}

static bool size_check(const struct view_options *options, const struct input *input,
                       uint64_t size_bytes, GError **error)
{
    uint64_t max_bytes = options->max_bytes ?: options->viewer->max_bytes;
    if (size_bytes <= max_bytes)
        return true;
    double from_s = (double)MAX(input->scope.filter.from_ns, 0) / 1e9;
    double to_s = (double)MIN(input->scope.filter.to_ns, input->recording->duration_ns) / 1e9;
    double fitting_s = 0.8 * (to_s - from_s) * (double)max_bytes / (double)size_bytes;
    return fail(
        error,
        "this would be %s, and the viewer takes about %s. Choose some threads with --thread, or a "
        "part "
        "such as the last: --from %.6fs --to %.6fs. `tacho why` says when the slow moments were",
        text_bytes(size_bytes).text, text_bytes(max_bytes).text, to_s - fitting_s, to_s);
}

static bool convert(const struct view_options *options, FILE *scratch, GError **error)
{
    struct input *input = input_open(options->path, &options->input, error);
    if (!input)
        return false;
    bool is_ready = export_format_named(options->viewer->format)
                        ->write(input->recording, &input->scope, scratch, error) &&
                    ((fflush(scratch) == 0 && !ferror(scratch)) || scratch_fail(errno, error)) &&
                    size_check(options, input, ftell(scratch), error);
    if (is_ready)
        warnings_print(input->recording, &input->scope);
    input_close(input);
    return is_ready;
}

static struct http_answer answer(void *state, const char *path,
                                 G_GNUC_UNUSED const struct http_request *request)
{
    const struct offer *offer = state;
    if (!g_str_equal(path, offer->path))
        return http_refusal(404, "Use the address that `tacho view` printed.");
    return (struct http_answer){
        .type = offer->viewer->type, .fd = offer->fd, .allowed_origin = offer->viewer->origin};
}

static void signals_unblock(G_GNUC_UNUSED void *unused)
{
    sigprocmask(SIG_SETMASK, &(sigset_t){0}, NULL);
}

/* With no display, xdg-open would take over the terminal with a text browser. */
static void browser_open(char *address)
{
    if (getenv("DISPLAY") || getenv("WAYLAND_DISPLAY") || getenv("BROWSER"))
        g_spawn_async(NULL, (char *[]){"xdg-open", address, NULL}, NULL,
                      G_SPAWN_SEARCH_PATH | G_SPAWN_STDOUT_TO_DEV_NULL, signals_unblock, NULL, NULL,
                      NULL);
}

static bool serve(const struct view_options *options, int fd, GError **error)
{
    const struct viewer *viewer = options->viewer;
    uint64_t secret[2];
    if (getentropy(secret, sizeof secret) != 0)
        return fail(error, "cannot draw a secret address: %s", g_strerror(errno));
    g_autofree char *path =
        g_strdup_printf("/%016" PRIx64 "%016" PRIx64 "/profile%s", secret[0], secret[1],
                        export_format_named(viewer->format)->endings[0]);
    pacing_catch_signals();
    struct offer offer = {viewer, path, fd};
    struct http_server *server =
        http_server_start(options->listen ?: viewer->port, answer, &offer, error);
    if (!server)
        return false;

    g_autofree char *url = g_strconcat(http_server_url(server), path, NULL);
    g_autofree char *escaped = g_uri_escape_string(url, NULL, false);
    g_autofree char *address = g_strconcat(viewer->origin, viewer->route, escaped, NULL);
    printf("%s\n", address);
    fflush(stdout);
    fprintf(
        stderr,
        "tacho: serving at %s until Ctrl-C. From another machine, forward that port with ssh -L.\n",
        http_server_url(server));
    if (options->opens_browser)
        browser_open(address);
    while (pacing_pause(INT64_MAX))
        continue;
    http_server_stop(server);
    return true;
}

int command_view(int argc, char **argv, GError **error)
{
    const struct argp_child children[] = {{&input_stacks_argp, 0, "Filters:", 0}, {0}};
    const struct argp argp = {OPTIONS, option_parse, "FILE", DESCRIPTION, children, NULL, NULL};
    struct view_options options = {.viewer = VIEWERS, .opens_browser = true};
    arguments_parse(&argp, argc, argv, 0, &options);

    FILE *scratch = scratch_open();
    bool is_served =
        scratch ? convert(&options, scratch, error) && serve(&options, fileno(scratch), error)
                : scratch_fail(errno, error);
    g_clear_pointer(&scratch, fclose);
    input_options_clear(&options.input);
    return is_served ? EXIT_SUCCESS : EXIT_FAILURE;
}
