/* `tacho diff`: says what changed between two recordings. */
#include "tool/cli/command.h"
#include "tool/cli/comparison.h"
#include "tool/cli/input.h"
#include "tool/recording/chunks/chunk_file.h"

#include <stdlib.h>

struct diff_options {
    const char *paths[2];
    struct comparison_options comparison;
    struct input_options input;
};

static const char DESCRIPTION[] =
    "Say which functions, zones and totals changed between two recordings by more than noise.\n"
    "\n"
    "Examples:\n"
    "  tacho diff old.tacho new.tacho\n"
    "  tacho diff old.tacho new.tacho --per request --html diff.html\n"
    "  tacho diff old.tacho new.tacho --fail-over 10%";

/* NOLINTNEXTLINE(readability-non-const-parameter): argp fixes the signature. */
static error_t parse_option(int key, char *argument, struct argp_state *state)
{
    struct diff_options *options = state->input;
    if (key == ARGP_KEY_INIT) {
        state->child_inputs[0] = &options->comparison;
        state->child_inputs[1] = &options->input;
    } else if (key == ARGP_KEY_ARG && state->arg_num < 2) {
        options->paths[state->arg_num] = argument;
    } else if (key == ARGP_KEY_ARG || (key == ARGP_KEY_END && state->arg_num < 2)) {
        argp_error(state, "name two recordings, the earlier one first");
    } else {
        return ARGP_ERR_UNKNOWN;
    }
    return 0;
}

static struct input *side_open(const struct diff_options *options, int side, GError **error)
{
    const char *html = options->comparison.html;
    if (html && !parts_check_apart(html, options->paths[side], error))
        return NULL;
    return input_open(options->paths[side], &options->input, error);
}

int command_diff(int argc, char **argv, GError **error)
{
    const struct argp_child children[] = {
        {&comparison_argp, 0, NULL, 1}, {&input_argp, 0, "Filters, for both:", 2}, {0}};
    const struct argp argp = {NULL, parse_option, "BEFORE AFTER", DESCRIPTION, children,
                              NULL, NULL};
    struct diff_options options = {0};
    arguments_parse(&argp, argc, argv, 0, &options);

    int status = EXIT_FAILURE;
    struct input *before = side_open(&options, 0, error);
    struct input *after = before ? side_open(&options, 1, error) : NULL;
    if (after) {
        const struct comparison_side sides[] = {
            {options.paths[0], before->recording, before->scope},
            {options.paths[1], after->recording, after->scope}};
        status = comparison_show(sides, &options.comparison, error);
    }
    g_clear_pointer(&after, input_close);
    g_clear_pointer(&before, input_close);
    input_options_clear(&options.input);
    return status;
}
