/* The tables of the completion scripts. The scripts decide what each kind of value completes to. */
#include "tool/export/export.h"
#include "tool/manual/manual.h"

#define COMMAND_AT(commands, i) (&g_array_index(commands, struct command_doc, i))
#define OPTION_AT(command, i) (&g_array_index((command)->options, struct option_doc, i))

/* The kind of value that an option takes, or "a|b" for a choice. */
static char *value_kind_new(const struct option_doc *option)
{
    GString *names = g_string_new(NULL);
    if (g_str_equal(option->value, "FORMAT")) {
        for (const struct export_format *format = export_formats; format->name; format++)
            g_string_append_printf(names, "%s%s", names->len ? "|" : "", format->name);
    } else if (g_str_equal(option->value, "VIEW")) {
        for (const struct stack_view *view = stack_views; view->name; view++)
            g_string_append_printf(names, "%s%s", names->len ? "|" : "", view->name);
    } else {
        g_string_append(names, option->value);
    }
    return g_string_free(names, false);
}

static void quoted_write(FILE *stream, const char *text)
{
    g_autofree char *quoted = g_shell_quote(text);
    fprintf(stream, " %s", quoted);
}

static void bash_write_option(FILE *stream, const struct option_doc *option)
{
    g_autofree char *kind = option->value ? value_kind_new(option) : g_strdup("");
    if (option->letter)
        fprintf(stream, " [-%c]='%s'", option->letter, kind);
    fprintf(stream, " [--%s]='%s'", option->name, kind);
}

void bash_write_commands(FILE *stream, const GArray *commands)
{
    fputs("    commands=(", stream);
    for (guint i = 0; i < commands->len; i++)
        quoted_write(stream, COMMAND_AT(commands, i)->name);
    fputs(")\n    case $1 in\n", stream);
    for (guint i = 0; i < commands->len; i++) {
        const struct command_doc *command = COMMAND_AT(commands, i);
        fprintf(stream, "    '%s') operands='%s' options=(", command->name, command->operands);
        for (guint j = 0; j < command->options->len; j++) {
            if (OPTION_AT(command, j)->name)
                bash_write_option(stream, OPTION_AT(command, j));
        }
        fputs(") ;;\n", stream);
    }
    fputs("    esac\n", stream);
}

/* Writes a specification for zsh's _arguments. */
static void zsh_write_option(FILE *stream, const struct option_doc *option, const char *spelling)
{
    g_autoptr(GString) spec = g_string_new(option->text);
    g_string_replace(spec, "\\", "\\\\", 0);
    g_string_replace(spec, "]", "\\]", 0);
    g_string_prepend(g_string_prepend_c(spec, '['), spelling);
    g_string_append_c(g_string_prepend_c(spec, '*'), ']');
    if (option->value) {
        g_autofree char *kind = value_kind_new(option);
        g_autoptr(GString) action = g_string_new(kind);
        g_string_replace(action, ":", "\\:", 0);
        g_string_append_printf(spec, ":value:{_tacho_value '%s'}", action->str);
    }
    quoted_write(stream, spec->str);
}

static void zsh_write_options(FILE *stream, const struct command_doc *command)
{
    for (guint i = 0; i < command->options->len; i++) {
        const struct option_doc *option = OPTION_AT(command, i);
        if (!option->name)
            continue;
        g_autofree char *full = g_strconcat("--", option->name, option->value ? "=" : "", NULL);
        zsh_write_option(stream, option, full);
        if (option->letter)
            zsh_write_option(stream, option, (char[]){'-', option->letter, 0});
    }
}

void zsh_write_commands(FILE *stream, const GArray *commands)
{
    fputs("    subcommands=(", stream);
    for (guint i = 0; i < commands->len; i++) {
        const struct command_doc *command = COMMAND_AT(commands, i);
        g_autofree char *entry = g_strconcat(command->name, ":", command->summary, NULL);
        quoted_write(stream, entry);
    }
    fputs(")\n    case $1 in\n", stream);
    for (guint i = 0; i < commands->len; i++) {
        const struct command_doc *command = COMMAND_AT(commands, i);
        fprintf(stream, "    '%s') operands='%s' specs=(", command->name, command->operands);
        zsh_write_options(stream, command);
        fputs(") ;;\n", stream);
    }
    fputs("    esac\n", stream);
}
