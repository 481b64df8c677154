/* How a table of `tacho query` is defined: a list of columns, and a function that yields rows.
 *
 *     #define NOTICE_COLUMNS(X) X(text, TEXT, cell_text(row))
 *     QUERY_TABLE(notices, char, NOTICE_COLUMNS, "What the table holds")
 *
 *     static bool notices_read(struct rows *rows, GError **error) { ... notices_row(rows, row); }
 *
 * A column's expression is evaluated only if the query uses that column.
 */
#pragma once

#include "tool/query/rows.h"

struct query_column {
    const char *name;
    const char *type; /* UNSIGNED is an integer whose top bit is not a sign */
};

struct query_table {
    const char *name;
    const char *summary;
    const struct query_column *columns; /* at most 63, then a NULL name */
    rows_reader *read;
};

#define QUERY_COLUMN_(name, type, cell) {#name, #type},
#define QUERY_CELL_(name, type, cell)  \
    if (rows->columns >> column++ & 1) \
        rows_put(rows, cell);

#define QUERY_TABLE(name, row_type, COLUMNS, summary)                                      \
    static rows_reader name##_read;                                                        \
    static const struct query_column name##_columns[] = {COLUMNS(QUERY_COLUMN_){0}};       \
    const struct query_table name##_table = {#name, summary, name##_columns, name##_read}; \
    static void name##_row(void *state, const row_type *row)                               \
    {                                                                                      \
        struct rows *rows = state;                                                         \
        unsigned column = 0;                                                               \
        COLUMNS(QUERY_CELL_)                                                               \
        rows_end_row(rows);                                                                \
    }

/* Every table, the likely largest first: of those in a query, the first is not copied. */
#define QUERY_TABLES(X) \
    X(zones)            \
    X(markers)          \
    X(samples)          \
    X(counters)         \
    X(usage)            \
    X(totals)           \
    X(site_totals)      \
    X(histograms)       \
    X(threads)          \
    X(fibers)           \
    X(fiber_states)     \
    X(processes)        \
    X(crashes)          \
    X(limits)           \
    X(modules)          \
    X(loss)             \
    X(loss_steps)       \
    X(notices)

#define X(name) extern const struct query_table name##_table;
QUERY_TABLES(X)
#undef X

enum {
#define X(name) QUERY_INDEX_##name,
    QUERY_TABLES(X)
#undef X
    QUERY_TABLE_COUNT
};

extern const struct query_table *const query_tables[QUERY_TABLE_COUNT];

/* The bit of the column with this name, or 0. */
uint64_t query_column_bit(const struct query_table *table, const char *name);

/* "a, b, c" for the columns in the mask. Free it with g_free(). */
char *query_column_list(const struct query_table *table, uint64_t columns, bool with_types);
