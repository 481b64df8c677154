/* The tables of `tacho query`: how one is defined, and how its rows reach SQLite. */
#pragma once

#include "tool/analysis/scope.h"

/* Carries a table's rows from the recording's reader, which pushes them, to SQLite, which pulls.
 *
 * The reader runs on a thread of its own, a few batches ahead at most. Nothing else may read the
 * recording's events meanwhile.
 */

enum cell_kind {
    CELL_NULL,
    CELL_INTEGER,
    CELL_REAL,
    CELL_TEXT,       /* lives as long as the recording */
    CELL_OWNED_TEXT, /* freed with its batch */
};

struct cell {
    enum cell_kind kind;
    union {
        int64_t integer;
        double real;
        const char *text;
    };
};

static inline struct cell cell_integer(int64_t value)
{
    return (struct cell){CELL_INTEGER, .integer = value};
}

static inline struct cell cell_real(double value)
{
    return (struct cell){CELL_REAL, .real = value};
}

/* NULL gives SQL's NULL, here and below. */
static inline struct cell cell_text(const char *text)
{
    return (struct cell){text ? CELL_TEXT : CELL_NULL, .text = text};
}

/* Takes text from g_malloc(). */
static inline struct cell cell_take(const char *text)
{
    return (struct cell){text ? CELL_OWNED_TEXT : CELL_NULL, .text = text};
}

#define CELL_IF(condition, value) ((condition) ? (value) : (struct cell){.kind = CELL_NULL})

/* The reader's end. */
struct rows {
    struct recording *recording;
    const struct scope *scope;
    uint64_t columns; /* a bit for each that is wanted */
    struct cell *next_cell;
    size_t owned_bytes;
    bool is_unwanted; /* no more rows will be looked at */
};

typedef bool rows_reader(struct rows *rows, GError **error);

static inline void rows_put(struct rows *rows, struct cell cell)
{
    if (cell.kind == CELL_OWNED_TEXT)
        rows->owned_bytes += strlen(cell.text) + 1;
    *rows->next_cell++ = cell;
}

void rows_end_row(struct rows *rows);

/* SQLite's end. */
struct stream;

struct stream *stream_start(rows_reader *read, struct recording *recording,
                            const struct scope *scope, uint64_t columns);

/* The wanted cells of the next row, valid until the next call. NULL at the end and on failure. */
const struct cell *stream_next(struct stream *stream, GError **error);
void stream_free(struct stream *stream);

/* How a table of `tacho query` is defined: a list of columns, and a function that yields rows.
 *
 *     #define NOTICE_COLUMNS(X) X(text, TEXT, cell_text(row))
 *     QUERY_TABLE(notices, char, NOTICE_COLUMNS, "What the table holds")
 *
 *     static bool notices_read(struct rows *rows, GError **error) { ... notices_row(rows, row); }
 *
 * A column's expression is evaluated only if the query uses that column.
 */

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
    X(page_faults)      \
    X(heap)             \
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
