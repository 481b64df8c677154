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

/* Decides which tables a query reads straight from the recording, and copies the others.
 *
 * A scan of the recording has no index and cannot overlap another. So one table at most stays
 * virtual, and only if the query goes through it once. The used columns of the rest are copied to
 * the database, a temporary file, where SQLite can index them.
 */

/* `sql` has been prepared once, which filled in source->uses. Returns an SQLite result code. */
int copies_make(const struct source *source, sqlite3 *database, const char *sql);
