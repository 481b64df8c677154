/* The CPU time of functions, line by line.
 *
 * A sample counts once for a function, at the line where its innermost call stood. So the lines
 * add up to the function's total, and the time of a recursion is where the work was done.
 */
#pragma once

#include "tool/analysis/profile.h"

struct code_time {
    uint64_t self_ns;
    uint64_t inlined_ns; /* in calls that were inlined, but not in the real calls that they make */
    uint64_t total_ns;
};

struct callee_time {
    const struct function *function;
    bool is_inlined;
    uint64_t total_ns;
};

struct line_time {
    uint32_t number;
    struct code_time time;
    GArray *callees; /* struct callee_time, heaviest first */
};

struct file_time {
    const char *path;
    uint64_t total_ns;
    GArray *lines; /* struct line_time, in order; only those with time */
};

struct function_time {
    const struct function *function;
    struct code_time time;
    GArray *files;             /* struct file_time, heaviest first */
    struct line_time unplaced; /* what has no line */
};

/* An array of struct function_time, one for each of `functions`. NULL if reading fails. */
GArray *line_times_read(const struct profile_source *source, const GPtrArray *functions,
                        GError **error);
