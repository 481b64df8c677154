/* The aggregates percentile(X, PERCENT) and median(X), by nearest rank as in reports. */
#pragma once

#include <sqlite3.h>

/* Returns an SQLite result code. */
int percentile_attach(sqlite3 *database);
