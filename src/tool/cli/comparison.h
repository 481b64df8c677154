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

/* Shows how the sides differ, and returns the exit status. */
int comparison_show(struct diff_side *const sides[2], const struct comparison_options *options,
                    GError **error);
