/* A stack as the lines of a backtrace, innermost first, with recursion folded. */
#pragma once

#include "tool/recording/read/crashes.h"

struct backtrace_line {
    const struct frame *frame; /* NULL for a line about those before it */
    uint32_t cycle_lines;      /* that many of them repeat; 0 if frames are left out here */
    uint64_t count;            /* of the repeats after the first, or of the frames left out */
};

/* Both return an array of struct backtrace_line, without the labels of zones. */
GArray *backtrace_new(const struct stack *stack);
GArray *backtrace_of_crash(const struct crash *crash);

/* "parse at parse.c:12", or "… the last 2 frames 500 more times". Free it with g_free(). */
char *backtrace_line_text(const struct backtrace_line *line);
