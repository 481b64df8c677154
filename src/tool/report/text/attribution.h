/* Shows a function together with the user's code that leads to its time. */
#pragma once

#include "tool/analysis/rankings.h"
#include "tool/util/json.h"

/* "table.c:40", or "(no line)". Free it with g_free(). */
char *cell_line(const char *file, uint32_t line);

/* Why code of this recording may have no lines. */
const char *missing_lines_advice(const struct recording *recording);

/* Where much of the row's time is if that is in library code, or else NULL: "80% at count.cc:12 in
 * inlined std::map<…>::find", or "95% from copy at copy.c:7". With `is_brief` it names no function
 * if it has a line. Free it with g_free(). */
char *own_function_remark(const struct own_weight *row, bool is_brief);

/* The keys `user_function`, `user_file`, `user_line` and `user_ns`, for a sum by leaf; null for
 * NULL and for the user's own code. */
void keys_of_user(struct json *json, const struct attribution_sum *sum);

/* What JSON adds to the row of each function. */
struct function_keys {
    GArray *sums[2]; /* by host, and by leaf */
    GHashTable *by_host;
    GHashTable *by_leaf;
};

struct function_keys function_keys_new(const struct profile *profile);
void function_keys_clear(struct function_keys *keys);

/* The key `own_ns`, and those of keys_of_user(). */
void function_keys_put(const struct function_keys *keys, struct json *json,
                       const struct function *function);
