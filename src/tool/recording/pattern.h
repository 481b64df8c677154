/* Patterns that choose frames by their function, module or source file.
 *
 * Case and spaces do not count, and * and ? are wildcards. "function:", "module:" or "file:" in
 * front narrows a pattern to that one of the three. docs/reports.md has the spellings of each.
 */
#pragma once

#include "tool/recording/model.h"

/* What a name belongs to. */
enum name_owner {
    NAME_OF_FUNCTION,
    NAME_OF_MODULE,
    NAME_OF_FILE,
    NAME_OWNER_COUNT
};

struct pattern;

/* Returns NULL if it is blank. */
struct pattern *pattern_new(const char *typed);
void pattern_free(struct pattern *pattern);

/* As typed, without the spaces around it. */
const char *pattern_text(const struct pattern *pattern);

/* The ways to write a function's name, or the path of a module or file. The array owns them. */
GPtrArray *spellings_new(enum name_owner owner, const char *name);

bool pattern_matches(const struct pattern *pattern, enum name_owner owner,
                     const GPtrArray *spellings);

/* How unlike the pattern the nearest spelling is: 0 if it contains it, or else the number of typing
 * errors. UINT_MAX if that is too many for a slip. */
unsigned pattern_distance(const struct pattern *pattern, enum name_owner owner,
                          const GPtrArray *spellings);

/* The other name of an interpreted function: "do_GET" for "Handler.do_GET". May be NULL. */
const char *function_unqualified(const struct function *function);
