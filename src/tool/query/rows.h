/* Carries a table's rows from the recording's reader, which pushes them, to SQLite, which pulls.
 *
 * The reader runs on a thread of its own, a few batches ahead at most. Nothing else may read the
 * recording's events meanwhile.
 */
#pragma once

#include "tool/analysis/scope.h"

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
