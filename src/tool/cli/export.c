/* `tacho export`: writes a recording in another tool's format. */
#include "tool/export/export.h"
#include "tool/cli/command.h"
#include "tool/cli/input.h"
#include "tool/cli/option_values.h"
#include "tool/export/warnings.h"
#include "tool/recording/chunks/chunk_file.h"
#include "tool/util/text.h"

#include <stdlib.h>

struct export_options {
    const char *path;
    const char *output;
    const struct export_format *format;
    const struct stack_view *view;
    struct input_options input;
};

enum {
    KEY_VIEW = 0x100
};

static const char DESCRIPTION[] =
    "Write a recording in another tool's format.\n"
    "\n"
    "Examples:\n"
    "  tacho export server.tacho -o profile.json.gz\n"
    "  tacho export server.tacho -o spike.json --from 4s --to 4.5s\n"
    "  tacho export server.tacho -o locks.pprof --view lock\n"
    "  tacho export server.tacho --format folded -o - | flamegraph.pl > cpu.svg"
    "\v";

static const struct argp_option OPTIONS[] = {
    {"output", 'o', "OUT", 0,
     "The file to write, compressed if it ends in .gz, or - for standard output", 0},
    {"format", 'f', "FORMAT", 0, "One of those below; by default, the one that OUT's ending names",
     0},
    {"view", KEY_VIEW, "VIEW", 0, "What pprof, folded and svg count (default: cpu)", 0},
    {0},
};

static char *format_names_new(void)
{
    GString *names = g_string_new(export_formats[0].name);
    for (const struct export_format *format = export_formats + 1; format->name; format++)
        g_string_append_printf(names, "%s%s", format[1].name ? ", " : " or ", format->name);
    return g_string_free(names, FALSE);
}

static char *help_filter(int key, const char *text, void *input)
{
    (void)input;
    if (key != ARGP_KEY_HELP_POST_DOC)
        return (char *)text;
    GString *list = g_string_new("Formats:\n");
    for (const struct export_format *format = export_formats; format->name; format++)
        g_string_append_printf(list, "  %-9s %-12s %s\n", format->name, format->endings[0],
                               format->summary);
    g_string_append(list, "\nViews:\n");
    for (const struct stack_view *view = stack_views; view->name; view++)
        g_string_append_printf(list, "  %-9s %s\n", view->name, view->summary);
    return g_string_free(list, FALSE);
}

static void refuse_format(const struct argp_state *state, const char *problem, const char *typed)
{
    g_autofree char *names = format_names_new();
    g_autofree char *safe = text_safe(typed);
    argp_error(state, "%s '%s'; give --format %s", problem, safe, names);
}

static void options_complete(struct export_options *options, const struct argp_state *state)
{
    if (!options->path) {
        argp_error(state, "name the recording to export");
    } else if (!options->output) {
        argp_error(state, "name the output with -o OUT, or -o - for standard output");
    } else if (!options->format) {
        options->format = export_format_for_path(options->output);
        if (!options->format)
            refuse_format(state, "cannot tell the format from the name", options->output);
    }
    if (options->view && options->format && !options->format->write_view)
        argp_error(state, "--view is for pprof, folded and svg; %s has no views to choose from",
                   options->format->name);
}

static error_t option_parse(int key, char *argument, struct argp_state *state)
{
    struct export_options *options = state->input;
    switch (key) {
    case ARGP_KEY_INIT:
        state->child_inputs[0] = &options->input;
        return 0;
    case 'o':
        options->output = argument;
        return 0;
    case 'f':
        options->format = export_format_named(argument);
        if (!options->format)
            refuse_format(state, "there is no format", argument);
        return 0;
    case KEY_VIEW:
        options->view = option_view(state, argument);
        return 0;
    case ARGP_KEY_ARG:
        if (options->path)
            argp_error(state, "export takes one recording; name the output with -o");
        options->path = argument;
        return 0;
    case ARGP_KEY_END:
        options_complete(options, state);
        return 0;
    default:
        return ARGP_ERR_UNKNOWN;
    }
}

static bool export_run(const struct export_options *options, GError **error)
{
    if (!parts_check_apart(options->output, options->path, error))
        return false;
    struct input *input = input_open(options->path, &options->input, error);
    if (!input)
        return false;
    bool is_written = export_to_path(options->format, options->view ?: stack_views,
                                     input->recording, &input->scope, options->output, error);
    if (is_written)
        warnings_print(input->recording, &input->scope);
    input_close(input);
    return is_written;
}

int command_export(int argc, char **argv, GError **error)
{
    const struct argp_child children[] = {{&input_stacks_argp, 0, "Filters:", 0}, {0}};
    const struct argp argp = {OPTIONS,  option_parse, "FILE -o OUT", DESCRIPTION,
                              children, help_filter,  NULL};
    struct export_options options = {0};
    arguments_parse(&argp, argc, argv, 0, &options);
    bool is_written = export_run(&options, error);
    input_options_clear(&options.input);
    return is_written ? EXIT_SUCCESS : EXIT_FAILURE;
}
