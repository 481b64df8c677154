/* `tacho agent`: follows every recorded process of this user. */
#include "tool/fleet/agent/agent.h"
#include "tool/cli/attach.h"
#include "tool/cli/command.h"
#include "tool/cli/fleet_options.h"
#include "tool/cli/input.h"
#include "tool/cli/option_values.h"
#include "tool/fleet/labels.h"

#include <stdlib.h>

enum key {
    KEY_LISTEN = 0x100,
    KEY_STATE,
    KEY_INTERVAL,
    KEY_SPOOL_SIZE,
    KEY_INCIDENT_SIZE
};

enum {
    SECOND_NS = 1000000000
};

struct agent_arguments {
    struct agent_options options;
    GArray *labels;
    struct clickhouse_options clickhouse;
};

static const char DESCRIPTION[] =
    "Follow every recorded process of this user. Serve their metrics for Prometheus and their CPU "
    "profiles for pprof, keep their crashes and snapshots, and perhaps send sums to ClickHouse.\n"
    "\n"
    "Examples:\n"
    "  tacho agent\n"
    "  tacho agent --label region=eu --label api:version=1.4\n"
    "  tacho agent --clickhouse https://clickhouse.example.org:8443";

static const struct argp_option OPTIONS[] = {
    {"listen", KEY_LISTEN, "[IP:]PORT", 0, "Where to serve (default: 127.0.0.1:9473)", 0},
    {"label", 'l', "[PROGRAM:]KEY=VALUE", 0,
     "A label for all processes, or for one program's. host and service have defaults. Repeatable",
     0},
    {"state", KEY_STATE, "DIRECTORY", 0,
     "For the spool and incidents (default: ~/.local/state/tacho)", 0},
    {"interval", KEY_INTERVAL, "TIME", 0, "How often sums are sent and saved (default: 1min)", 0},
    {"spool-size", KEY_SPOOL_SIZE, "SIZE", 0, "The most that unsent batches take (default: 256M)",
     0},
    {"incident-size", KEY_INCIDENT_SIZE, "SIZE", 0,
     "The most that crashes and snapshots take (default: 256M)", 0},
    {0},
};

/* NOLINTNEXTLINE(readability-non-const-parameter): argp fixes the signature. */
static error_t parse_option(int key, char *argument, struct argp_state *state)
{
    struct agent_arguments *arguments = state->input;
    struct agent_options *options = &arguments->options;
    switch (key) {
    case ARGP_KEY_INIT:
        state->child_inputs[0] = &arguments->clickhouse;
        return 0;
    case KEY_LISTEN:
        options->listen = argument;
        return 0;
    case 'l':
        option_label(state, arguments->labels, argument);
        return 0;
    case KEY_STATE:
        options->state_directory = argument;
        return 0;
    case KEY_INTERVAL:
        options->interval_ns = option_duration(state, "--interval", argument);
        if (options->interval_ns < SECOND_NS || options->interval_ns > UINT64_C(3600) * SECOND_NS)
            option_refuse(state, "--interval", argument, "a time from 1s to 1h");
        return 0;
    case KEY_SPOOL_SIZE:
        options->spool_bytes = option_size(state, "--spool-size", argument);
        return 0;
    case KEY_INCIDENT_SIZE:
        options->incident_bytes = option_size(state, "--incident-size", argument);
        return 0;
    default:
        return ARGP_ERR_UNKNOWN;
    }
}

int command_agent(int argc, char **argv, GError **error)
{
    const struct argp_child children[] = {{&clickhouse_argp, 0, "To send to ClickHouse:", 1},
                                          {&interpreter_frames_argp, 0, NULL, 1},
                                          {0}};
    const struct argp argp = {OPTIONS, parse_option, NULL, DESCRIPTION, children, NULL, NULL};
    g_autoptr(GArray) labels = label_list_new();
    g_autofree char *own_directory = g_build_filename(g_get_user_state_dir(), "tacho", NULL);
    struct agent_arguments arguments = {.options = {"9473", own_directory, labels,
                                                    UINT64_C(60) * SECOND_NS, 256 << 20, 256 << 20,
                                                    NULL},
                                        .labels = labels};
    arguments_parse(&argp, argc, argv, 0, &arguments);
    g_autofree char *directory = g_canonicalize_filename(arguments.options.state_directory, NULL);
    arguments.options.state_directory = directory;
    arguments.options.clickhouse = arguments.clickhouse.url ? &arguments.clickhouse : NULL;

    pacing_catch_signals();
    struct agent *agent = agent_start(&arguments.options, error);
    if (!agent)
        return EXIT_FAILURE;
    while (pacing_pause(agent_step(agent)))
        continue;
    agent_stop(agent);
    return EXIT_SUCCESS;
}
