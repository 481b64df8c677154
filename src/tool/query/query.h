/* One read-only SQL statement over a recording. */
#pragma once

#include "tool/query/table.h"

#include <sqlite3.h>

struct query;

/* Checks the statement and loads what it needs. The query borrows the recording and the scope. */
struct query *query_new(struct recording *recording, const struct scope *scope, const char *sql,
                        GError **error);
void query_free(struct query *query);

/* Moves to the next row. False at the end, and on failure. */
bool query_step(struct query *query, GError **error);

/* For reading the columns' names and the current row. */
sqlite3_stmt *query_statement(const struct query *query);

/* `table` is a QUERY_INDEX_. */
bool query_uses(const struct query *query, size_t table);
