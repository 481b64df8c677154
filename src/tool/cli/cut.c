/* `tacho cut`: saves part of a recording. */
#include "tool/cli/command.h"
#include "tool/cli/rewrite.h"
#include "tool/util/text.h"

#include <stdlib.h>

struct cut_options {
    struct rewrite_paths paths;
    struct input_options input;
};

static const char DESCRIPTION[] =
    "Save the events that the filters let through as a smaller recording. Its reports are those "
    "of the original with the same filters.\n"
    "\n"
    "Examples:\n"
    "  tacho cut server.tacho --from 4s --to 4.5s -o spike.tacho\n"
    "  tacho cut build.tacho --process cc1plus -o compiler.tacho";

static const struct argp_option OPTIONS[] = {REWRITE_OUTPUT_OPTION, {0}};

static error_t option_parse(int key, char *argument, struct argp_state *state)
{
    struct cut_options *options = state->input;
    const struct input_options *input = &options->input;
    if (key == ARGP_KEY_INIT)
        state->child_inputs[0] = &options->input;
    error_t result = rewrite_parse(key, argument, state, &options->paths);
    if (key == ARGP_KEY_END && !input->from && !input->to && !input->threads && !input->processes)
        argp_error(state, "say what to keep with --from, --to, --thread or --process");
    return result;
}

static char *notice_new(const struct scope *scope, const struct input_options *options)
{
    if (!options->threads && !options->from && !options->to)
        return g_strdup("This file was cut to some of the processes that were recorded.");

    GString *text = g_string_new("This file was cut to the events");
    if (scope->picks_threads || scope->processes)
        g_string_append_printf(text, " of some %s", scope->picks_threads ? "threads" : "processes");
    if (scope->filter.from_ns != INT64_MIN)
        g_string_append_printf(text, " from %s", text_duration(scope->filter.from_ns).text);
    if (scope->filter.to_ns != INT64_MAX)
        g_string_append_printf(text, " up to %s", text_duration(scope->filter.to_ns).text);
    g_string_append(text, ". Exact totals, histograms and the kernel's count of a process's CPU "
                          "time are not known for such a part.");
    return g_string_free(text, false);
}

static bool cut(struct input *input, const struct cut_options *options, GError **error)
{
    const struct recording *recording = input->recording;
    const struct scope *scope = &input->scope;
    g_autofree bool *processes = g_new0(bool, recording->processes->len);
    g_autofree bool *threads = g_new0(bool, recording->threads->len + 1);
    bool keeps_any = false;
    for (guint i = 0; i < recording->processes->len; i++) {
        const struct process *process = recording->processes->pdata[i];
        processes[i] = scope_has_process(scope, process) &&
                       scope_overlaps(scope, process->start_ns, process->end_ns);
        keeps_any |= processes[i];
    }
    if (!keeps_any)
        return fail(error, "none of these processes ran in that time; widen --from and --to");
    for (guint i = 0; i < recording->threads->len; i++) {
        const struct thread *thread = recording->threads->pdata[i];
        threads[i] = scope_has_thread(scope, thread) &&
                     scope_overlaps(scope, thread->start_ns, thread->end_ns);
    }

    g_autofree char *notice = notice_new(scope, &options->input);
    struct edit edit = {.processes = processes,
                        .filter = scope->filter,
                        .is_cut = true,
                        .picks_threads = scope->picks_threads,
                        .notice = notice};
    edit.filter.threads = threads;
    return rewrite(input, &edit, options->paths.output, error);
}

int command_cut(int argc, char **argv, GError **error)
{
    const struct argp_child children[] = {{&input_argp, 0, "Filters:", 0}, {0}};
    const struct argp argp = {OPTIONS,  option_parse, "FILE -o OUT", DESCRIPTION,
                              children, NULL,         NULL};
    struct cut_options options = {0};
    arguments_parse(&argp, argc, argv, 0, &options);
    struct input *input = input_open(options.paths.input, &options.input, error);
    bool is_written = input && cut(input, &options, error);
    g_clear_pointer(&input, input_close);
    input_options_clear(&options.input);
    return is_written ? EXIT_SUCCESS : EXIT_FAILURE;
}
