/* Chooses threads by name, for settings such as sample_threads.
 *
 * A filter is patterns separated by commas or bars. A pattern matches a whole name in any case of
 * ASCII, with * for any text and ? for one character, and `main` also matches the main thread. One
 * that starts with a minus excludes. A name passes if nothing excludes it and a pattern includes
 * it, or if the filter only excludes. Safe in a signal handler.
 */
#pragma once

#include <stdbool.h>
#include <stddef.h>

struct name_pattern {
    const char *text; /* without its minus, and not terminated */
    size_t length;
    bool excludes;
};

/* Reads the pattern at *filter and steps over it. Returns false at the end. */
bool name_pattern_next(const char **filter, struct name_pattern *pattern);
bool name_pattern_matches(const struct name_pattern *pattern, const char *name, bool is_main);

/* Parsing the default would cost each forked child three page faults in libc. */
static inline bool name_filter_is_default(const char *filter)
{
    return filter[0] == '*' && filter[1] == '\0';
}

bool name_filter_passes(const char *filter, const char *name, bool is_main);

/* Returns NULL, or a clause that says what is wrong and what to write instead. */
const char *name_filter_check(const char *filter);
