#include "tool/cli/help_text.h"

#include <stdbool.h>
#include <stdlib.h>

static const char EXAMPLES[] = "Examples:\n";

static char *appendix_new(const struct argp *argp, const char *written)
{
    if (!argp->help_filter)
        return g_strdup(written ?: "");
    char *filtered = argp->help_filter(ARGP_KEY_HELP_POST_DOC, written, NULL);
    char *appendix = g_strdup(filtered ?: "");
    if (filtered != written)
        free(filtered);
    return appendix;
}

help_text help_text_of(const struct argp *argp)
{
    g_auto(GStrv) halves = g_strsplit(argp->doc, "\v", 2);
    g_auto(GStrv) paragraphs = g_strsplit(halves[0], "\n\n", 0);
    GString *examples = g_string_new(NULL);
    GString *description = g_string_new(NULL);
    for (char **paragraph = paragraphs; *paragraph; paragraph++) {
        if (g_str_has_prefix(*paragraph, EXAMPLES))
            g_string_append(examples, *paragraph + strlen(EXAMPLES));
        else
            g_string_append_printf(description, "%s%s", description->len ? "\n\n" : "", *paragraph);
    }
    return (help_text){
        .examples = g_strchomp(g_string_free(examples, false)),
        .description = g_strchomp(g_string_free(description, false)),
        .appendix = g_strchomp(appendix_new(argp, halves[1])),
    };
}

void help_text_clear(help_text *text)
{
    g_free(text->examples);
    g_free(text->description);
    g_free(text->appendix);
}
