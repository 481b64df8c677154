/* Adds -h, --help and --usage to a command's own options. */
#include "tool/cli/arguments.h"

#include "tool/cli/help_text.h"
#include "tool/util/text.h"

#include <stdlib.h>

enum {
    KEY_USAGE = 0x7000
};

static const struct argp_option OPTIONS[] = {
    {"help", 'h', NULL, 0, "Show this help", -1},
    {"usage", KEY_USAGE, NULL, OPTION_HIDDEN, NULL, 0}, /* argp's errors point to it */
    {0},
};

static void help_print(const struct argp_state *state)
{
    g_auto(help_text) text = help_text_of(state->root_argp->children[0].argp);
    printf("Examples:\n%s\n\n", text.examples);
    argp_state_help(state, stdout, ARGP_HELP_SHORT_USAGE | ARGP_HELP_DOC | ARGP_HELP_LONG);
}

static error_t option_parse(int key, G_GNUC_UNUSED char *value, struct argp_state *state)
{
    switch (key) {
    case ARGP_KEY_INIT:
        state->child_inputs[0] = state->input;
        return 0;
    case 'h':
        help_print(state);
        exit(EXIT_SUCCESS);
    case KEY_USAGE:
        argp_state_help(state, stdout, ARGP_HELP_USAGE | ARGP_HELP_EXIT_OK);
        return 0;
    default:
        return ARGP_ERR_UNKNOWN;
    }
}

static char *help_filter(int key, const char *text, G_GNUC_UNUSED void *input)
{
    return key == ARGP_KEY_HELP_DUP_ARGS_NOTE ? NULL : (char *)text;
}

static ssize_t complaint_write(void *stream, const char *bytes, size_t size)
{
    g_autofree char *text = g_strndup(bytes, size);
    g_autoptr(GString) safe = g_string_new(NULL);
    text_append_safe(safe, text, TEXT_KEEP_LAYOUT);
    fputs(safe->str, stream);
    return (ssize_t)size;
}

void arguments_parse(const struct argp *argp, int argc, char **argv, unsigned flags, void *input)
{
    const struct argp_child children[] = {{.argp = argp}, {0}};
    g_auto(help_text) text = help_text_of(argp);
    /* argp prints only the first description that it finds, and so leaves out the examples. */
    const struct argp root = {.options = OPTIONS,
                              .parser = option_parse,
                              .doc = text.description,
                              .children = children,
                              .help_filter = help_filter};
    /* getopt repeats an unknown option as it came, and a shell's * can make one of a file's name.
     */
    FILE *real = stderr;
    stderr = fopencookie(real, "w", (cookie_io_functions_t){.write = complaint_write});
    setlinebuf(stderr);
    argp_parse(&root, argc, argv, flags | ARGP_NO_HELP, NULL, input);
    fclose(stderr);
    stderr = real;
}
