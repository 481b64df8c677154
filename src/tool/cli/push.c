/* `tacho push`: sends a saved recording to a fleet's tables. */
#include "tool/fleet/push.h"
#include "tool/cli/command.h"
#include "tool/cli/fleet_options.h"
#include "tool/cli/input.h"
#include "tool/cli/option_values.h"
#include "tool/export/warnings.h"
#include "tool/fleet/labels.h"

#include <stdlib.h>

enum {
    KEY_FORCE = 0x100
};

struct push_options {
    const char *path;
    GArray *labels;
    bool is_forced;
    struct clickhouse_options clickhouse;
};

static const char DESCRIPTION[] =
    "Send the sums of a saved recording to ClickHouse, as `tacho agent` does for live processes. "
    "Sending it again changes nothing.\n"
    "\n"
    "Examples:\n"
    "  tacho push server.tacho --clickhouse http://127.0.0.1:8123 -l version=1.4";

static const struct argp_option OPTIONS[] = {
    {"label", 'l', "[PROGRAM:]KEY=VALUE", 0, "As for `tacho agent`. Repeatable", 0},
    {"force", KEY_FORCE, NULL, 0, "Send it even if the tables have other rows of its processes", 0},
    {0},
};

/* NOLINTNEXTLINE(readability-non-const-parameter): argp fixes the signature. */
static error_t parse_option(int key, char *argument, struct argp_state *state)
{
    struct push_options *options = state->input;
    switch (key) {
    case ARGP_KEY_INIT:
        state->child_inputs[0] = &options->clickhouse;
        return 0;
    case 'l':
        option_label(state, options->labels, argument);
        return 0;
    case KEY_FORCE:
        options->is_forced = true;
        return 0;
    case ARGP_KEY_END:
        option_require_clickhouse(state, &options->clickhouse);
        return 0;
    default:
        return option_recording(key, argument, state, &options->path);
    }
}

int command_push(int argc, char **argv, GError **error)
{
    const struct argp_child children[] = {
        {&clickhouse_argp, 0, NULL, 1}, {&interpreter_frames_argp, 0, NULL, 2}, {0}};
    const struct argp argp = {OPTIONS, parse_option, "FILE", DESCRIPTION, children, NULL, NULL};
    g_autoptr(GArray) labels = label_list_new();
    struct push_options options = {.labels = labels};
    arguments_parse(&argp, argc, argv, 0, &options);

    struct clickhouse *server = clickhouse_new(&options.clickhouse, error);
    struct input *input =
        server ? input_open(options.path, &(struct input_options){0}, error) : NULL;
    bool is_sent = input && fleet_push(server, input->recording, labels, options.is_forced, error);
    if (is_sent)
        warnings_print(input->recording, &input->scope);
    g_clear_pointer(&input, input_close);
    g_clear_pointer(&server, clickhouse_free);
    return is_sent ? EXIT_SUCCESS : EXIT_FAILURE;
}
