/* Runs each command as far as its call of arguments_parse(), and keeps what it passes. */
#include "tool/cli/command.h"
#include "tool/manual/manual.h"

#include <setjmp.h>

static struct command_doc *described;
static jmp_buf after_command;

static void options_add(GArray *options, const struct argp *argp)
{
    for (const struct argp_option *at = argp->options; at && (at->name || at->doc); at++) {
        if (at->flags & (OPTION_HIDDEN | OPTION_ALIAS))
            continue;
        struct option_doc option = {
            .name = g_strdup(at->name),
            .letter = at->key < 0x7f && g_ascii_isalnum(at->key) ? (char)at->key : 0,
            .value = g_strdup(at->arg),
            .text = g_strdup(at->doc),
        };
        g_array_append_val(options, option);
    }
    for (const struct argp_child *child = argp->children; child && child->argp; child++) {
        if (child->header && *child->header) {
            struct option_doc heading = {.text = g_strdup(child->header)};
            g_array_append_val(options, heading);
        }
        options_add(options, child->argp);
    }
}

void arguments_parse(const struct argp *argp, G_GNUC_UNUSED int argc, G_GNUC_UNUSED char **argv,
                     G_GNUC_UNUSED unsigned flags, G_GNUC_UNUSED void *input)
{
    described->operands = g_strdup(argp->args_doc ?: "");
    described->help = help_text_of(argp);
    described->options = g_array_new(false, false, sizeof(struct option_doc));
    options_add(described->options, argp);
    longjmp(after_command, 1);
}

static void command_describe(GArray *commands, const char *name, const char *summary,
                             command_main *run)
{
    struct command_doc command = {.name = g_strdelimit(g_strdup(name), "_", ' '),
                                  .summary = summary};
    g_array_append_val(commands, command);
    described = &g_array_index(commands, struct command_doc, commands->len - 1);
    if (setjmp(after_command) == 0) {
        run(2, (char *[]){"tacho", "--help", NULL}, NULL);
        g_error("tacho %s does not call arguments_parse()", name);
    }
}

GArray *commands_describe(void)
{
    GArray *commands = g_array_new(false, false, sizeof(struct command_doc));
#define X(name, summary) command_describe(commands, #name, summary, command_##name);
    COMMANDS(X)
#undef X
    return commands;
}
