/* tacho-manual SOURCE_DIR SHARE_DIR: writes the manual pages and the completion scripts. */
#include "tool/manual/manual.h"

#include <errno.h>
#include <error.h>
#include <stdlib.h>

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
