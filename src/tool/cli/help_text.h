/* The parts of a command's help, for --help and for its manual page. */
#pragma once

#include <argp.h>
#include <glib.h>

typedef struct {
    char *examples;    /* the indented lines of the paragraph that starts with "Examples:" */
    char *description; /* the other paragraphs that come before the options */
    char *appendix;    /* what comes after the options; may be empty */
} help_text;

help_text help_text_of(const struct argp *argp);

void help_text_clear(help_text *text);
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(help_text, help_text_clear)
