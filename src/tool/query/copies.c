#include "tool/query/copies.h"

#include <string.h>

/* SQLite makes its own indexes for equality, but none for "what happened during this zone". */
static void add_time_index(GString *sql, const struct query_table *table, uint64_t compared)
{
    uint64_t time = query_column_bit(table, "start_ns") | query_column_bit(table, "time_ns");
    if (!(compared & time))
        return;
    g_autofree char *column = query_column_list(table, compared & time, false);
    g_string_append_printf(sql, "CREATE INDEX %s_by_time ON %s(%s%s);", table->name, table->name,
                           compared & query_column_bit(table, "thread_id") ? "thread_id, " : "",
                           column);
}

static int table_copy(sqlite3 *database, const struct query_table *table,
                      const struct table_use *use)
{
    g_autofree char *all = query_column_list(table, UINT64_MAX, true);
    g_autofree char *used = query_column_list(table, use->columns ?: 1, false);
    g_autoptr(GString) sql = g_string_new(NULL);
    g_string_printf(sql,
                    "CREATE TABLE copy(%s); INSERT INTO copy(%s) SELECT %s FROM %s;"
                    "DROP TABLE %s; ALTER TABLE copy RENAME TO %s;",
                    all, used, used, table->name, table->name, table->name);
    add_time_index(sql, table, use->compared_columns);
    g_string_append_printf(sql, "ANALYZE %s", table->name);
    return sqlite3_exec(database, sql->str, NULL, NULL, NULL);
}

/* A plan is a tree of steps. Loops that share a parent nest in the order of their lines. */
static bool is_scanned_once(sqlite3 *database, const char *sql)
{
    g_autofree char *explain = g_strconcat("EXPLAIN QUERY PLAN ", sql, NULL);
    sqlite3_stmt *plan;
    if (sqlite3_prepare_v2(database, explain, -1, &plan, NULL) != SQLITE_OK)
        return false;

    g_autoptr(GHashTable) repeating = g_hash_table_new(NULL, NULL); /* ids of steps */
    g_autoptr(GHashTable) looping = g_hash_table_new(NULL, NULL);
    int scans = 0;
    while (sqlite3_step(plan) == SQLITE_ROW) {
        void *parent = GINT_TO_POINTER(sqlite3_column_int(plan, 1));
        const char *step = (const char *)sqlite3_column_text(plan, 3);
        bool repeats = g_hash_table_contains(repeating, parent) ||
                       g_str_has_prefix(step, "CORRELATED") || g_str_has_prefix(step, "RECURSIVE");
        if (repeats)
            g_hash_table_add(repeating, GINT_TO_POINTER(sqlite3_column_int(plan, 0)));
        if (strstr(step, ":" SOURCE_PLAN_MARK))
            scans += repeats || g_hash_table_contains(looping, parent) ? 2 : 1;
        if (g_str_has_prefix(step, "SCAN") || g_str_has_prefix(step, "SEARCH"))
            g_hash_table_add(looping, parent);
    }
    sqlite3_finalize(plan);
    return scans <= 1;
}

int copies_make(const struct source *source, sqlite3 *database, const char *sql)
{
    size_t first = 0;
    while (first < QUERY_TABLE_COUNT && !source->uses[first].is_used)
        first++;
    int result = SQLITE_OK;
    for (size_t i = first + 1; result == SQLITE_OK && i < QUERY_TABLE_COUNT; i++) {
        if (source->uses[i].is_used)
            result = table_copy(database, query_tables[i], &source->uses[i]);
    }
    if (result == SQLITE_OK && first < QUERY_TABLE_COUNT && !is_scanned_once(database, sql))
        result = table_copy(database, query_tables[first], &source->uses[first]);
    return result;
}
