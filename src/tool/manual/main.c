/* Writes the manual pages and shell completions from the commands' own option tables, so that
 * neither can fall behind --help. This program runs during the build.
 *
 * tacho-manual SOURCE_DIR SHARE_DIR: writes the manual pages and the completion scripts. */
#include <errno.h>
#include <error.h>
#include <setjmp.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>

#include "tool/cli/command.h"
#include "tool/cli/help_text.h"
#include "tool/export/export.h"

struct option_doc {
    char *name;  /* NULL for the heading of a group */
    char letter; /* 0 if it has none */
    char *value; /* such as "FILE"; NULL if it takes none */
    char *text;
};

struct command_doc {
    const char *name; /* "run", or two words for a command of a group */
    const char *summary;
    char *operands; /* such as "FILE ZONE"; one line for each form */
    help_text help;
    GArray *options; /* struct option_doc */
};

/* Runs each command as far as its call of arguments_parse(), and keeps what it passes. */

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

/* struct command_doc, in the order of `tacho --help`. */
static GArray *commands_describe(void)
{
    GArray *commands = g_array_new(false, false, sizeof(struct command_doc));
#define X(name, summary) command_describe(commands, #name, summary, command_##name);
    COMMANDS(X)
#undef X
    return commands;
}

/* Manual pages, in the man(7) macros. */

static void text_write(FILE *stream, const char *text)
{
    fputs("\\&", stream);
    for (const char *at = text; *at; at++) {
        const char *escape = *at == '\\'   ? "\\e"
                             : *at == '-'  ? "\\-"
                             : *at == '\'' ? "\\(aq"
                             : *at == '`'  ? "\\(ga"
                             : *at == '\n' ? "\n\\&"
                                           : NULL;
        escape ? fputs(escape, stream) : fputc(*at, stream);
    }
}

static void line_write(FILE *stream, const char *before, const char *text, const char *after)
{
    fputs(before, stream);
    text_write(stream, text);
    fputs(after, stream);
}

/* A paragraph with line ends in it was laid out by hand, and stays so. */
static void section_write(FILE *stream, const char *title, const char *text)
{
    g_auto(GStrv) paragraphs = g_strsplit(text, "\n\n", 0);
    for (char **paragraph = paragraphs; *paragraph; paragraph++) {
        if (paragraph == paragraphs)
            fprintf(stream, ".SH %s\n", title);
        else
            fputs(".PP\n", stream);
        if (strchr(*paragraph, '\n') || **paragraph == ' ')
            line_write(stream, ".EX\n", *paragraph, "\n.EE\n");
        else
            line_write(stream, "", *paragraph, "\n");
    }
}

static void option_write(FILE *stream, const struct option_doc *option)
{
    if (!option->name) {
        line_write(stream, ".SS ", option->text, "\n");
        return;
    }
    fputs(".TP\n", stream);
    if (option->letter)
        fprintf(stream, "\\fB\\-%c\\fR, ", option->letter);
    line_write(stream, "\\fB\\-\\-", option->name, "\\fR");
    if (option->value)
        line_write(stream, " \\fI", option->value, "\\fR");
    line_write(stream, "\n", option->text, "\n");
}

static void synopsis_write(FILE *stream, const struct command_doc *command)
{
    g_auto(GStrv) forms = g_strsplit(*command->operands ? command->operands : " ", "\n", 0);
    for (char **form = forms; *form; form++) {
        fprintf(stream, "%s\n\\fBtacho %s\\fR [\\fIOPTION\\fR...] ",
                form == forms ? ".SH SYNOPSIS" : ".br", command->name);
        line_write(stream, "", g_strstrip(*form), "\n");
    }
}

static char *page_name_new(const struct command_doc *command)
{
    return g_strdelimit(g_strconcat("tacho-", command->name, NULL), " ", '-');
}

/* Writes a whole file. */
static void man_write_command(FILE *stream, const struct command_doc *command)
{
    g_autofree char *name = page_name_new(command);
    g_autofree char *title = g_ascii_strup(name, -1);
    fprintf(stream, ".TH %s 1 " TACHO_DATE_TEXT " \"Tacho " TACHO_VERSION_TEXT "\"\n", title);
    fprintf(stream, ".SH NAME\n%s \\- %s\n", name, command->summary);
    synopsis_write(stream, command);
    section_write(stream, "DESCRIPTION", command->help.description);
    if (command->options->len)
        fputs(".SH OPTIONS\n", stream);
    for (guint i = 0; i < command->options->len; i++)
        option_write(stream, &g_array_index(command->options, struct option_doc, i));
    section_write(stream, "DETAILS", command->help.appendix);
    section_write(stream, "EXAMPLES", command->help.examples);
    fputs(".SH SEE ALSO\n.BR tacho (1)\n", stream);
}

/* Writes the part of a template in man/ or completions/ that stands for @COMMANDS@. */
static void man_write_commands(FILE *stream, const GArray *commands)
{
    for (guint i = 0; i < commands->len; i++) {
        const struct command_doc *command = &g_array_index(commands, struct command_doc, i);
        g_autofree char *name = page_name_new(command);
        fprintf(stream, ".TP\n.BR %s (1)\n", name);
        line_write(stream, "", command->summary, ".\n");
    }
}

/* The tables of the completion scripts. The scripts decide what each kind of value completes to. */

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

static void bash_write_commands(FILE *stream, const GArray *commands)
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

static void zsh_write_commands(FILE *stream, const GArray *commands)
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

/* The program. */

typedef void commands_writer(FILE *stream, const GArray *commands);

static const struct {
    const char *source;
    const char *destination;
    commands_writer *write_commands;
} TEMPLATES[] = {
    {"man/tacho.1", "man/man1/tacho.1", man_write_commands},
    {"man/tacho.3", "man/man3/tacho.3", NULL},
    {"completions/tacho.bash", "bash-completion/completions/tacho", bash_write_commands},
    {"completions/tacho.zsh", "zsh/site-functions/_tacho", zsh_write_commands},
};

static FILE *file_create(const char *share_dir, const char *name)
{
    g_autofree char *path = g_build_filename(share_dir, name, NULL);
    g_autofree char *folder = g_path_get_dirname(path);
    g_mkdir_with_parents(folder, 0755);
    FILE *stream = fopen(path, "w");
    if (!stream)
        error(EXIT_FAILURE, errno, "cannot write %s", path);
    return stream;
}

static void file_close(FILE *stream, const char *name)
{
    if (fclose(stream) != 0)
        error(EXIT_FAILURE, errno, "cannot write %s", name);
}

static char **template_lines(const char *source_dir, const char *name)
{
    g_autofree char *path = g_build_filename(source_dir, name, NULL);
    g_autofree char *contents = NULL;
    GError *failure = NULL;
    if (!g_file_get_contents(path, &contents, NULL, &failure))
        error(EXIT_FAILURE, 0, "%s", failure->message);
    g_autoptr(GString) text = g_string_new(g_strchomp(contents));
    g_string_replace(text, "@VERSION@", TACHO_VERSION_TEXT, 0);
    g_string_replace(text, "@DATE@", TACHO_DATE_TEXT, 0);
    return g_strsplit(text->str, "\n", 0);
}

static void templates_fill(const char *source_dir, const char *share_dir, const GArray *commands)
{
    for (size_t i = 0; i < G_N_ELEMENTS(TEMPLATES); i++) {
        g_auto(GStrv) lines = template_lines(source_dir, TEMPLATES[i].source);
        FILE *stream = file_create(share_dir, TEMPLATES[i].destination);
        for (char **line = lines; *line; line++) {
            if (strstr(*line, "@COMMANDS@"))
                TEMPLATES[i].write_commands(stream, commands);
            else
                fprintf(stream, "%s\n", *line);
        }
        file_close(stream, TEMPLATES[i].destination);
    }
}

static void command_page_write(const char *share_dir, const struct command_doc *command)
{
    g_autofree char *name = g_strconcat("man/man1/tacho-", command->name, ".1", NULL);
    FILE *stream = file_create(share_dir, g_strdelimit(name, " ", '-'));
    man_write_command(stream, command);
    file_close(stream, name);
}

int main(int argc, char **argv)
{
    if (argc != 3)
        error(EXIT_FAILURE, 0, "give the source directory and the directory to write to");
    GArray *commands = commands_describe();
    templates_fill(argv[1], argv[2], commands);
    for (guint i = 0; i < commands->len; i++)
        command_page_write(argv[2], &g_array_index(commands, struct command_doc, i));
    /* Each command was left half-way, and a leak checker would say so. */
    _Exit(EXIT_SUCCESS);
}
