/* `tacho fleet diff`: says what changed between two selections. */
#include "tool/cli/command.h"
#include "tool/cli/comparison.h"
#include "tool/cli/fleet_options.h"
#include "tool/fleet/labels.h"

#include <stdlib.h>

struct fleet_diff_options {
    struct selection shared;
    const char *sides[2];
    struct selection selections[2];
    struct comparison_options comparison;
    struct clickhouse_options clickhouse;
};

static const char DESCRIPTION[] =
    "Say what changed between two parts of a fleet. BEFORE and AFTER are each a label, or a time "
    "as FROM..TO. Times in functions are per second of CPU time unless --per says otherwise.\n"
    "\n"
    "Examples:\n"
    "  tacho fleet diff version=1.3 version=1.4 -l service=api --since 1d\n"
    "  tacho fleet diff 25h..24h 1h..now -l service=api --per request";

static void side_parse(const struct argp_state *state, const char *text,
                       const struct selection *shared, struct selection *side)
{
    *side = (struct selection){label_list_new(), shared->from_unix_s, shared->to_unix_s};
    g_auto(GStrv) ends = g_strsplit(text, "..", 2);
    if (strchr(text, '=') || g_strv_length(ends) < 2) {
        option_match(state, side->labels, text);
    } else {
        side->from_unix_s = option_moment(state, "the time", ends[0]);
        side->to_unix_s = option_moment(state, "the time", ends[1]);
    }
    if (side->from_unix_s >= side->to_unix_s)
        argp_error(state, "in FROM..TO, the earlier time comes first, as in 2h..1h");
    const char *own_key =
        side->labels->len > 0 ? g_array_index(side->labels, struct label, 0).key : "";
    for (guint i = 0; i < shared->labels->len; i++) {
        const struct label *label = &g_array_index(shared->labels, struct label, i);
        if (!g_str_equal(label->key, own_key))
            g_array_append_vals(side->labels,
                                &(struct label){NULL, g_strdup(label->key), g_strdup(label->value)},
                                1);
    }
}

/* NOLINTNEXTLINE(readability-non-const-parameter): argp fixes the signature. */
static error_t parse_option(int key, char *argument, struct argp_state *state)
{
    struct fleet_diff_options *options = state->input;
    if (key == ARGP_KEY_INIT) {
        state->child_inputs[0] = &options->shared;
        state->child_inputs[1] = &options->comparison;
        state->child_inputs[2] = &options->clickhouse;
    } else if (key == ARGP_KEY_ARG && state->arg_num < 2) {
        options->sides[state->arg_num] = argument;
    } else if (key == ARGP_KEY_ARG || (key == ARGP_KEY_END && state->arg_num < 2)) {
        argp_error(state, "give two labels or times to compare, as in version=1.3 version=1.4");
    } else if (key == ARGP_KEY_SUCCESS) {
        option_require_clickhouse(state, &options->clickhouse);
        for (int side = 0; side < 2; side++)
            side_parse(state, options->sides[side], &options->shared, &options->selections[side]);
    } else {
        return ARGP_ERR_UNKNOWN;
    }
    return 0;
}

static bool side_add(struct diff_side *side, struct recording *sum, GError **error)
{
    const struct process *process = sum->processes->pdata[0];
    return diff_side_add(side, process->name, sum, &SCOPE_ALL, error);
}

int command_fleet_diff(int argc, char **argv, GError **error)
{
    const struct argp_child children[] = {{&selection_argp, 0, "Selection, for both:", 1},
                                          {&comparison_argp, 0, "Output:", 2},
                                          {&clickhouse_argp, 0, "Server:", 3},
                                          {0}};
    const struct argp argp = {NULL, parse_option, "BEFORE AFTER", DESCRIPTION, children,
                              NULL, NULL};
    struct fleet_diff_options options = {.comparison.question.basis = DIFF_PER_CPU_SECOND};
    arguments_parse(&argp, argc, argv, 0, &options);

    struct clickhouse *server = clickhouse_new(&options.clickhouse, error);
    struct recording *before = server ? selection_sum(server, &options.selections[0], error) : NULL;
    struct recording *after = before ? selection_sum(server, &options.selections[1], error) : NULL;
    struct diff_side *sides[] = {diff_side_new(&options.comparison.question),
                                 diff_side_new(&options.comparison.question)};
    int status = after && side_add(sides[0], before, error) && side_add(sides[1], after, error)
                     ? comparison_show(sides, &options.comparison, error)
                     : EXIT_FAILURE;
    diff_side_free(sides[1]);
    diff_side_free(sides[0]);
    recording_close(after);
    recording_close(before);
    g_clear_pointer(&server, clickhouse_free);
    g_array_unref(options.shared.labels);
    for (int side = 0; side < 2; side++)
        g_array_unref(options.selections[side].labels);
    return status;
}
