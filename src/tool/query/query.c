/* Sets up the database and its aggregates, keeps the statement from changing anything, and
 * explains SQLite's errors. */
#include "tool/query/query.h"

#include "common/format/percentile.h"
#include "common/settings/spelling.h"
#include "tool/query/source.h"

#include <glib.h>
#include <math.h>
#include <sqlite3.h>
#include <stdbool.h>
#include <stdlib.h>
#include <string.h>

/* The aggregates percentile(X, PERCENT) and median(X), by nearest rank as in reports.
 * Keeps every value of a group, so the result is exact, at 8 bytes a row. */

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

/* Returns an SQLite result code. */
static int percentile_attach(sqlite3 *database)
{
    return sqlite3_create_function(database, "percentile", 2, SQLITE_UTF8, NULL, NULL, group_add,
                                   group_finish)
               ?: sqlite3_create_function(database, "median", 1, SQLITE_UTF8, NULL, NULL, group_add,
                                          group_finish);
}

/* The statement. */

#define READ_ONLY "a query can only read; write one SELECT, with WITH for intermediate results"

struct query {
    struct source source;
    sqlite3 *database;
    sqlite3_stmt *statement;
};

static const char SETUP[] = "PRAGMA journal_mode = OFF; PRAGMA cache_size = -16384;"
                            "PRAGMA temp_store = FILE; PRAGMA analysis_limit = 1000;"
                            "PRAGMA threads = 2";

static const char *nearest_name(const char *typed, bool is_table)
{
    const char *dot = strrchr(typed, '.');
    struct spelling spelling = {.typed = dot ? dot + 1 : typed};
    for (size_t i = 0; i < QUERY_TABLE_COUNT; i++) {
        if (is_table)
            spelling_offer(&spelling, query_tables[i]->name);
        for (size_t j = 0; !is_table && query_tables[i]->columns[j].name; j++) {
            const char *name = query_tables[i]->columns[j].name;
            g_autofree char *with_unit = g_strconcat(spelling.typed, "_ns", NULL);
            if (g_ascii_strcasecmp(name, with_unit) == 0)
                return name;
            spelling_offer(&spelling, name);
        }
    }
    bool is_same = spelling.nearest && g_ascii_strcasecmp(spelling.nearest, spelling.typed) == 0;
    return is_same ? NULL : spelling.nearest;
}

static bool fail_as_database(const struct query *query, GError **error)
{
    const char *message = sqlite3_errmsg(query->database);
    int code = sqlite3_errcode(query->database);
    if (code == SQLITE_AUTH || strstr(message, "may not be modified"))
        return fail(error, READ_ONLY);
    if (code == SQLITE_FULL || code == SQLITE_IOERR || code == SQLITE_CANTOPEN)
        return fail(error,
                    "cannot write the query's temporary file: %s; set TMPDIR to a "
                    "directory with room, or narrow the query with --from and --to",
                    message);

    bool is_table = g_str_has_prefix(message, "no such table: ");
    if (!is_table && !g_str_has_prefix(message, "no such column: "))
        return fail(error, "cannot run the query: %s", message);
    const char *nearest = nearest_name(strchr(message, ':') + 2, is_table);
    if (nearest)
        return fail(error, "%s; did you mean %s?", message, nearest);
    return fail(error, "%s; 'tacho query --help' lists them%s", message,
                is_table ? "" : ", and text goes in 'single quotes'");
}

static void note_column(struct source *source, const char *table, const char *column)
{
    for (size_t i = 0; i < QUERY_TABLE_COUNT; i++) {
        if (g_str_equal(query_tables[i]->name, table))
            source->uses[i].columns |= query_column_bit(query_tables[i], column);
    }
}

/* Refuses what sqlite3_stmt_readonly() lets through, and what takes effect when it is prepared. */
static int authorize(void *source, int action, const char *first, const char *second,
                     const char *database, const char *view)
{
    (void)database, (void)view;
    switch (action) {
    case SQLITE_READ:
        note_column(source, first, second);
        return SQLITE_OK;
    case SQLITE_PRAGMA:
        return g_ascii_strncasecmp(first, "table_", 6) == 0 ? SQLITE_OK : SQLITE_DENY;
    case SQLITE_ATTACH:
    case SQLITE_DETACH:
    case SQLITE_TRANSACTION:
    case SQLITE_SAVEPOINT:
        return SQLITE_DENY;
    default:
        return SQLITE_OK;
    }
}

static bool database_open(struct query *query)
{
    /* The empty name is a temporary file, made only if the cache overflows. */
    int flags = SQLITE_OPEN_READWRITE | SQLITE_OPEN_CREATE | SQLITE_OPEN_NOMUTEX;
    return sqlite3_open_v2("", &query->database, flags, NULL) == SQLITE_OK &&
           sqlite3_db_config(query->database, SQLITE_DBCONFIG_ENABLE_LOAD_EXTENSION, 0, NULL) ==
               SQLITE_OK &&
           sqlite3_db_config(query->database, SQLITE_DBCONFIG_ENABLE_FTS3_TOKENIZER, 0, NULL) ==
               SQLITE_OK &&
           sqlite3_exec(query->database, SETUP, NULL, NULL, NULL) == SQLITE_OK &&
           percentile_attach(query->database) == SQLITE_OK &&
           source_attach(&query->source, query->database) == SQLITE_OK;
}

static bool is_blank(sqlite3 *database, const char *sql)
{
    sqlite3_stmt *statement;
    bool is_empty =
        sqlite3_prepare_v2(database, sql, -1, &statement, NULL) == SQLITE_OK && !statement;
    sqlite3_finalize(statement);
    return is_empty;
}

static bool statement_prepare(struct query *query, const char *sql, GError **error)
{
    const char *rest;
    sqlite3_finalize(query->statement);
    sqlite3_set_authorizer(query->database, authorize, &query->source);
    if (sqlite3_prepare_v2(query->database, sql, -1, &query->statement, &rest) != SQLITE_OK)
        return fail_as_database(query, error);
    if (!query->statement)
        return fail(error, "the query is empty; 'tacho query --help' has examples");
    if (!sqlite3_stmt_readonly(query->statement) || sqlite3_column_count(query->statement) == 0)
        return fail(error, READ_ONLY);
    if (!is_blank(query->database, rest))
        return fail(error, "there is more after the first ';'; give one statement at a time");
    if (sqlite3_bind_parameter_count(query->statement) > 0)
        return fail(error, "the query has a parameter, %s; write its value in its place",
                    sqlite3_bind_parameter_name(query->statement, 1) ?: "?");
    return true;
}

static bool query_prepare(struct query *query, const char *sql, GError **error)
{
    if (!database_open(query))
        return fail_as_database(query, error);
    if (!statement_prepare(query, sql, error))
        return false;
    sqlite3_set_authorizer(query->database, NULL, NULL);
    if (copies_make(&query->source, query->database, sql) != SQLITE_OK)
        return fail_as_database(query, error);
    return statement_prepare(query, sql, error);
}

struct query *query_new(struct recording *recording, const struct scope *scope, const char *sql,
                        GError **error)
{
    struct query *query = g_new(struct query, 1);
    *query = (struct query){.source = {.recording = recording, .scope = scope}};
    if (!query_prepare(query, sql, error))
        g_clear_pointer(&query, query_free);
    return query;
}

void query_free(struct query *query)
{
    sqlite3_finalize(query->statement);
    sqlite3_close(query->database);
    g_free(query);
}

bool query_step(struct query *query, GError **error)
{
    int result = sqlite3_step(query->statement);
    if (result != SQLITE_ROW && result != SQLITE_DONE)
        return fail_as_database(query, error);
    return result == SQLITE_ROW;
}

sqlite3_stmt *query_statement(const struct query *query)
{
    return query->statement;
}

bool query_uses(const struct query *query, size_t table)
{
    return query->source.uses[table].is_used;
}
