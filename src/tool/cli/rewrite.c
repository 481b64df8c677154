#include "tool/cli/rewrite.h"

#include "tool/recording/chunks/chunk_file.h"
#include "tool/util/log.h"
#include "tool/util/output.h"

error_t rewrite_parse(int key, const char *argument, const struct argp_state *state,
                      struct rewrite_paths *paths)
{
    switch (key) {
    case 'o':
        paths->output = argument;
        return 0;
    case ARGP_KEY_ARG:
        if (paths->input)
            argp_error(state, "give one recording, and name the output with -o");
        paths->input = argument;
        return 0;
    case ARGP_KEY_END:
        if (!paths->input)
            argp_error(state, "name the recording");
        else if (!paths->output)
            argp_error(state, "name the output with -o OUT");
        else if (!parts_check_apart(paths->output, paths->input, NULL))
            argp_error(state, "the output is the recording itself; give -o another name");
        return 0;
    default:
        return ARGP_ERR_UNKNOWN;
    }
}

bool rewrite(struct input *input, const struct edit *edit, const char *path, GError **error)
{
    struct output *output = output_open(path, error);
    if (!output)
        return false;
    bool is_written =
        output_is_terminal(output)
            ? fail(error, "a recording is not text; give -o a file, or redirect the output")
            : edit_write(input->recording, edit, &input->resolver, output_stream(output), error);
    if (!is_written) {
        output_abort(output);
        return false;
    }
    if (!output_commit(output, error))
        return false;
    for (guint i = 0; i < input->recording->notices->len; i++)
        log_print("%s", (const char *)input->recording->notices->pdata[i]);
    if (edit->notice)
        log_print("%s", edit->notice);
    return true;
}
