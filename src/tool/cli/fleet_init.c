/* `tacho fleet init`: creates the tables. */
#include "tool/cli/command.h"
#include "tool/cli/fleet_options.h"
#include "tool/cli/option_values.h"
#include "tool/fleet/schema.h"

#include <stdlib.h>

enum key {
    KEY_CLUSTER = 0x100,
    KEY_RETENTION
};

enum {
    MAX_DAYS = 3650
};

struct init_options {
    const char *cluster;
    unsigned days;
    struct clickhouse_options clickhouse;
};

static const char DESCRIPTION[] =
    "Create the tables in ClickHouse, or change how long they keep rows. For a cluster, run it "
    "against each of its servers.\n"
    "\n"
    "Examples:\n"
    "  tacho fleet init --clickhouse http://127.0.0.1:8123\n"
    "  tacho fleet init --clickhouse https://shard1:8443 --cluster profiles --retention 90d";

static const struct argp_option OPTIONS[] = {
    {"cluster", KEY_CLUSTER, "CLUSTER", 0, "Shard the rows over this cluster of remote_servers", 0},
    {"retention", KEY_RETENTION, "TIME", 0,
     "Delete rows that are older, in whole days (default: as before, or 30d at first)", 0},
    {0},
};

static unsigned parse_days(const struct argp_state *state, const char *text)
{
    const uint64_t day_ns = UINT64_C(86400000000000);
    uint64_t time_ns = option_duration(state, "--retention", text);
    if (time_ns < day_ns || time_ns > MAX_DAYS * day_ns)
        option_refuse(state, "--retention", text, "a time from 1d to 3650d");
    return (time_ns + day_ns - 1) / day_ns;
}

static error_t parse_option(int key, char *argument, struct argp_state *state)
{
    struct init_options *options = state->input;
    switch (key) {
    case ARGP_KEY_INIT:
        state->child_inputs[0] = &options->clickhouse;
        return 0;
    case KEY_CLUSTER:
        options->cluster = g_strstrip(argument);
        return 0;
    case KEY_RETENTION:
        options->days = parse_days(state, argument);
        return 0;
    case ARGP_KEY_END:
        option_require_clickhouse(state, &options->clickhouse);
        return 0;
    default:
        return ARGP_ERR_UNKNOWN;
    }
}

int command_fleet_init(int argc, char **argv, GError **error)
{
    const struct argp_child children[] = {{&clickhouse_argp, 0, NULL, 1}, {0}};
    const struct argp argp = {OPTIONS, parse_option, NULL, DESCRIPTION, children, NULL, NULL};
    struct init_options options = {0};
    arguments_parse(&argp, argc, argv, 0, &options);

    bool expires = false;
    struct clickhouse *server = clickhouse_new(&options.clickhouse, error);
    bool is_made = server && schema_create(server, options.cluster, options.days, &expires, error);
    if (is_made)
        fprintf(stderr, "tacho: the database %s is ready.%s\n", clickhouse_database(server),
                expires ? ""
                        : " This ClickHouse is too old to expire rows itself: run this command "
                          "daily, with --retention.");
    g_clear_pointer(&server, clickhouse_free);
    return is_made ? EXIT_SUCCESS : EXIT_FAILURE;
}
