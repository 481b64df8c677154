/* Decides which tables a query reads straight from the recording, and copies the others.
 *
 * A scan of the recording has no index and cannot overlap another. So one table at most stays
 * virtual, and only if the query goes through it once. The used columns of the rest are copied to
 * the database, a temporary file, where SQLite can index them.
 */
#pragma once

#include "tool/query/source.h"

/* `sql` has been prepared once, which filled in source->uses. Returns an SQLite result code. */
int copies_make(const struct source *source, sqlite3 *database, const char *sql);
