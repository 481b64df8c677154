/* Shows a recording to SQLite as virtual tables, each of which reads it anew for every scan. */
#pragma once

#include "tool/query/table.h"

#include <sqlite3.h>

/* Stands in a query plan's line for a scan of such a table. */
#define SOURCE_PLAN_MARK "recording"

/* What preparing a statement has shown about its use of one table. */
struct table_use {
    bool is_used;
    uint64_t columns;
    uint64_t compared_columns;
};

struct source {
    struct recording *recording;
    const struct scope *scope;
    struct table_use uses[QUERY_TABLE_COUNT];
    bool is_scanning;
};

/* Creates the tables. `source` must outlast the database. Returns an SQLite result code. */
int source_attach(struct source *source, sqlite3 *database);
