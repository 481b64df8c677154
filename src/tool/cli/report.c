/* `tacho report`: says where the time went. */
#include "tool/cli/command.h"
#include "tool/cli/input.h"
#include "tool/cli/option_values.h"
#include "tool/cli/presentation.h"
#include "tool/recording/chunks/chunk_file.h"

#include <stdlib.h>

struct report_options {
    const char *path;
    struct presentation presentation;
    struct input_options input;
};

static const char DESCRIPTION[] = "Say where the time went.\n"
                                  "\n"
                                  "Examples:\n"
                                  "  tacho report server.tacho\n"
                                  "  tacho report server.tacho --tree --thread 'worker*'\n"
                                  "  tacho report server.tacho --html report.html\n"
                                  "  tacho report server.tacho --html report.html --source\n"
                                  "  tacho report server.tacho --callers malloc\n"
                                  "  tacho report server.tacho --focus parse --hide 'std::*'\n"
                                  "  tacho report server.tacho --zones --from 4s --to 4.5s --json";

/* NOLINTNEXTLINE(readability-non-const-parameter): argp fixes the signature. */
static error_t parse_option(int key, char *argument, struct argp_state *state)
{
    struct report_options *options = state->input;
    if (key != ARGP_KEY_INIT)
        return option_recording(key, argument, state, &options->path);
    void **inputs = state->child_inputs;
    inputs[0] = inputs[1] = inputs[2] = &options->presentation;
    inputs[3] = &options->input;
    return 0;
}

static bool report(const struct report_options *options, GError **error)
{
    const struct presentation *presentation = &options->presentation;
    if ((presentation->html && !parts_check_apart(presentation->html, options->path, error)) ||
        (presentation->svg && !parts_check_apart(presentation->svg, options->path, error)))
        return false;
    struct input *input = input_open(options->path, &options->input, error);
    if (!input)
        return false;
    g_autofree char *name = g_filename_display_basename(options->path);
    bool is_shown = presentation_show(
        presentation,
        &(struct subject){.name = name, .recording = input->recording, .scope = input->scope},
        error);
    input_close(input);
    return is_shown;
}

int command_report(int argc, char **argv, GError **error)
{
    const struct argp_child children[] = {
        {&summed_views_argp, 0, "Views, which can be combined; with none, an overview:", 1},
        {&event_views_argp, 0, "More views:", 2},
        {&output_argp, 0, "Output:", 3},
        {&input_stacks_argp, 0, "Filters:", 4},
        {0},
    };
    const struct argp argp = {NULL, parse_option, "FILE", DESCRIPTION, children, NULL, NULL};
    struct report_options options = {0};
    arguments_parse(&argp, argc, argv, 0, &options);
    bool is_shown = report(&options, error);
    input_options_clear(&options.input);
    return is_shown ? EXIT_SUCCESS : EXIT_FAILURE;
}
