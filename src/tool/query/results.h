/* Prints a query's rows as they come, in memory that does not grow with their number. */
#pragma once

#include "tool/query/query.h"

#include <stdio.h>

enum results_format {
    RESULTS_TABLE,
    RESULTS_CSV,
    RESULTS_JSON
};

/* A query that fails before its first row prints nothing. */
bool results_print(struct query *query, enum results_format format, FILE *stream, GError **error);
