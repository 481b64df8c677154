/* What the manual pages and the shells' completions are written from: the commands' own tables of
 * options, so that neither can fall behind --help. This program runs during the build. */
#pragma once

#include "tool/cli/help_text.h"

#include <stdbool.h>
#include <stdio.h>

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

/* struct command_doc, in the order of `tacho --help`. */
GArray *commands_describe(void);

/* Each writes a whole file. */
void man_write_command(FILE *stream, const struct command_doc *command);

/* Each writes the part of a template in man/ or completions/ that stands for @COMMANDS@. */
void man_write_commands(FILE *stream, const GArray *commands);
void bash_write_commands(FILE *stream, const GArray *commands);
void zsh_write_commands(FILE *stream, const GArray *commands);
