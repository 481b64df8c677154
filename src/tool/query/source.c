/* The SQLite virtual table module, and the materializing of tables that a query would scan more
 * than once. Only one scan of the recording runs at a time. */
#include "tool/query/source.h"

#include <stdlib.h>
#include <string.h>

struct virtual_table {
    sqlite3_vtab base;
    struct source *source;
    size_t index;
    uint64_t all_columns;
};

struct scan {
    sqlite3_vtab_cursor base;
    struct stream *stream;
    const struct cell *row;
    int64_t row_number;
    uint8_t cell_of_column[64];
};

static int table_connect(sqlite3 *database, void *source, int argc, const char *const *argv,
                         sqlite3_vtab **result, char **message)
{
    (void)message;
    struct virtual_table *table = g_new0(struct virtual_table, 1);
    table->source = source;
    table->index = strtoul(argv[argc - 1], NULL, 10);
    for (size_t i = 0; query_tables[table->index]->columns[i].name; i++)
        table->all_columns |= UINT64_C(1) << i;
    *result = &table->base;

    g_autofree char *columns = query_column_list(query_tables[table->index], UINT64_MAX, true);
    g_autofree char *schema = g_strdup_printf("CREATE TABLE x(%s)", columns);
    return sqlite3_declare_vtab(database, schema);
}

static int table_disconnect(sqlite3_vtab *table)
{
    g_free(table);
    return SQLITE_OK;
}

/* The cost makes SQLite put the scan in the outermost loop wherever it may. */
static int table_plan(sqlite3_vtab *base, sqlite3_index_info *plan)
{
    struct virtual_table *table = (struct virtual_table *)base;
    struct table_use *use = &table->source->uses[table->index];
    use->is_used = true;
    use->columns |= plan->colUsed & table->all_columns;
    for (int i = 0; i < plan->nConstraint; i++) {
        if (plan->aConstraint[i].iColumn >= 0)
            use->compared_columns |= UINT64_C(1) << plan->aConstraint[i].iColumn;
    }
    plan->idxStr = SOURCE_PLAN_MARK;
    plan->estimatedRows = 1000000;
    plan->estimatedCost = 1e15;
    return SQLITE_OK;
}

static struct virtual_table *table_of(const struct scan *scan)
{
    return (struct virtual_table *)scan->base.pVtab;
}

static int scan_fail(struct scan *scan, const char *message)
{
    sqlite3_free(scan->base.pVtab->zErrMsg);
    scan->base.pVtab->zErrMsg = sqlite3_mprintf("%s", message);
    return SQLITE_ERROR;
}

static int scan_open(sqlite3_vtab *table, sqlite3_vtab_cursor **result)
{
    (void)table;
    *result = g_malloc0(sizeof(struct scan));
    return SQLITE_OK;
}

static void scan_stop(struct scan *scan)
{
    if (scan->stream)
        table_of(scan)->source->is_scanning = false;
    g_clear_pointer(&scan->stream, stream_free);
}

static int scan_close(sqlite3_vtab_cursor *scan)
{
    scan_stop((struct scan *)scan);
    g_free(scan);
    return SQLITE_OK;
}

static int scan_next(sqlite3_vtab_cursor *base)
{
    struct scan *scan = (struct scan *)base;
    g_autoptr(GError) error = NULL;
    scan->row = stream_next(scan->stream, &error);
    scan->row_number++;
    return error ? scan_fail(scan, error->message) : SQLITE_OK;
}

static int scan_start(sqlite3_vtab_cursor *base, int plan_number, const char *plan_text, int argc,
                      sqlite3_value **argv)
{
    (void)plan_number, (void)plan_text, (void)argc, (void)argv;
    struct scan *scan = (struct scan *)base;
    const struct virtual_table *table = table_of(scan);
    struct source *source = table->source;
    scan_stop(scan);
    if (source->is_scanning)
        return scan_fail(scan, "it scans the recording twice at once; use WITH … AS MATERIALIZED");

    uint64_t columns = source->uses[table->index].columns;
    for (size_t i = 0; i < G_N_ELEMENTS(scan->cell_of_column); i++)
        scan->cell_of_column[i] = (uint8_t)__builtin_popcountll(columns & ~(UINT64_MAX << i));
    source->is_scanning = true;
    scan->row_number = 0;
    scan->stream =
        stream_start(query_tables[table->index]->read, source->recording, source->scope, columns);
    return scan_next(base);
}

static int scan_is_over(sqlite3_vtab_cursor *scan)
{
    return ((struct scan *)scan)->row == NULL;
}

static int scan_column(sqlite3_vtab_cursor *base, sqlite3_context *result, int column)
{
    const struct scan *scan = (struct scan *)base;
    const struct virtual_table *table = table_of(scan);
    if (!(table->source->uses[table->index].columns >> column & 1))
        return SQLITE_OK;

    const struct cell *cell = &scan->row[scan->cell_of_column[column]];
    if (cell->kind == CELL_INTEGER)
        sqlite3_result_int64(result, cell->integer);
    else if (cell->kind == CELL_REAL)
        sqlite3_result_double(result, cell->real);
    else if (cell->kind == CELL_TEXT)
        sqlite3_result_text(result, cell->text, -1, SQLITE_STATIC);
    else if (cell->kind == CELL_OWNED_TEXT) /* NOLINTNEXTLINE(performance-no-int-to-ptr) */
        sqlite3_result_text(result, cell->text, -1, SQLITE_TRANSIENT);
    return SQLITE_OK;
}

static int scan_row_id(sqlite3_vtab_cursor *scan, sqlite3_int64 *id)
{
    *id = ((struct scan *)scan)->row_number;
    return SQLITE_OK;
}

/* Were this table_connect itself, SQLite would also offer the module as a table. */
static int table_create(sqlite3 *database, void *source, int argc, const char *const *argv,
                        sqlite3_vtab **result, char **message)
{
    return table_connect(database, source, argc, argv, result, message);
}

static const sqlite3_module MODULE = {
    .xCreate = table_create,
    .xConnect = table_connect,
    .xBestIndex = table_plan,
    .xDisconnect = table_disconnect,
    .xDestroy = table_disconnect,
    .xOpen = scan_open,
    .xClose = scan_close,
    .xFilter = scan_start,
    .xNext = scan_next,
    .xEof = scan_is_over,
    .xColumn = scan_column,
    .xRowid = scan_row_id,
};

int source_attach(struct source *source, sqlite3 *database)
{
    int result = sqlite3_create_module(database, "tacho", &MODULE, source);
    for (size_t i = 0; result == SQLITE_OK && i < QUERY_TABLE_COUNT; i++) {
        g_autofree char *sql =
            g_strdup_printf("CREATE VIRTUAL TABLE %s USING tacho(%zu)", query_tables[i]->name, i);
        result = sqlite3_exec(database, sql, NULL, NULL, NULL);
    }
    return result;
}

/* Materializing tables. */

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
