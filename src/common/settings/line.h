/* Builds text in a fixed buffer. It is cut to fit, while `length` counts all of it. */
#pragma once

#include <stddef.h>

struct line {
    char *text;
    size_t capacity;
    size_t length;
};

__attribute__((format(printf, 2, 3))) void line_add(struct line *line, const char *format, ...);
