/* This folder uses libc alone, so that `tacho exec` can do without the command's libraries. A
 * problem stands in for the GError of the rest. */
#pragma once

#include <limits.h>
#include <stdbool.h>

struct problem {
    char text[3 * PATH_MAX];
};

/* Sets the text, unless `problem` is NULL, and returns false. */
bool problem_set(struct problem *problem, const char *format, ...)
    __attribute__((format(printf, 2, 3)));
