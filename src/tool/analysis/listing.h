/* A function's lines in one file, with their source text and their time. */
#pragma once

#include "tool/analysis/line_times.h"
#include "tool/analysis/source_text.h"

struct listed_line {
    uint32_t number;
    char *text;                   /* as source_text_line(); NULL without the source */
    const struct line_time *time; /* NULL if it has none */
};

struct listing {
    char *path;     /* where the source was found; or NULL, */
    char *obstacle; /* and then why */
    enum source_match match;
    /* struct listed_line, in order. Every line with time is there. A long function's stretches
     * without any are not. */
    GArray *lines;
};

/* It borrows from `file`, which is one of `function`'s. */
struct listing listing_make(const struct source_search *search,
                            const struct function_time *function, const struct file_time *file);
void listing_clear(struct listing *listing);

/* A sentence on why its text may not be what was built, or NULL. */
const char *listing_caveat(const struct listing *listing);
