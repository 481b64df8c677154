/* Keeps every value of a group, so the result is exact, at 8 bytes a row. */
#include "tool/query/percentile.h"

#include "common/format/percentile.h"

#include <glib.h>
#include <math.h>
#include <stdbool.h>
#include <stdlib.h>

struct group {
    GArray *values; /* double */
    double percent;
};

static bool is_number(sqlite3_value *value)
{
    int type = sqlite3_value_numeric_type(value);
    return type == SQLITE_INTEGER || type == SQLITE_FLOAT;
}

static void group_add(sqlite3_context *call, int argc, sqlite3_value **argv)
{
    double percent = argc == 1 ? 50 : is_number(argv[1]) ? sqlite3_value_double(argv[1]) : -1;
    if (percent < 0 || percent > 100) {
        sqlite3_result_error(call, "percentile(X, PERCENT) takes a percent from 0 to 100", -1);
        return;
    }
    if (sqlite3_value_type(argv[0]) == SQLITE_NULL)
        return;
    if (!is_number(argv[0])) {
        sqlite3_result_error(call, "percentile() and median() take numbers, not text", -1);
        return;
    }
    struct group *group = sqlite3_aggregate_context(call, sizeof *group);
    if (!group)
        return;
    if (!group->values)
        *group = (struct group){g_array_new(false, false, sizeof(double)), percent};
    double value = sqlite3_value_double(argv[0]);
    g_array_append_val(group->values, value);
}

static int compare_values(const void *left, const void *right)
{
    double a = *(const double *)left;
    double b = *(const double *)right;
    return (a > b) - (a < b);
}

static void group_finish(sqlite3_context *call)
{
    struct group *group = sqlite3_aggregate_context(call, 0);
    if (!group)
        return;
    g_autoptr(GArray) values = group->values;
    g_array_sort(values, compare_values);
    double value = g_array_index(values, double, percentile_rank(values->len, group->percent) - 1);
    if (fabs(value) < 0x1p53 && value == floor(value))
        sqlite3_result_int64(call, (int64_t)value);
    else
        sqlite3_result_double(call, value);
}

int percentile_attach(sqlite3 *database)
{
    return sqlite3_create_function(database, "percentile", 2, SQLITE_UTF8, NULL, NULL, group_add,
                                   group_finish)
               ?: sqlite3_create_function(database, "median", 1, SQLITE_UTF8, NULL, NULL, group_add,
                                          group_finish);
}
