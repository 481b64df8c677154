/* The options and the output that `tacho diff` and `tacho fleet diff` share. */
#pragma once

#include "tool/analysis/diff.h"

#include <argp.h>

enum {
    EXIT_REGRESSION = 3
};

struct comparison_options {
    struct diff_question question;
    size_t limit; /* 0 if not given */
    const char *html;
    bool is_json;
};

/* A child for argp, whose input is a struct comparison_options with its default basis set. */
extern const struct argp comparison_argp;

struct comparison_side {
    const char *name;
    struct recording *recording;
    struct scope scope;
};

/* Returns the exit status. */
int comparison_show(const struct comparison_side sides[2], const struct comparison_options *options,
                    GError **error);
