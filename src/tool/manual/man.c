/* Manual pages, in the man(7) macros. */
#include "tool/manual/manual.h"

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

void man_write_command(FILE *stream, const struct command_doc *command)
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

void man_write_commands(FILE *stream, const GArray *commands)
{
    for (guint i = 0; i < commands->len; i++) {
        const struct command_doc *command = &g_array_index(commands, struct command_doc, i);
        g_autofree char *name = page_name_new(command);
        fprintf(stream, ".TP\n.BR %s (1)\n", name);
        line_write(stream, "", command->summary, ".\n");
    }
}
