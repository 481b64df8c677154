/* The bounded queue of rows between the reader thread and SQLite, and the list of tables. */
#include "tool/query/table.h"

/* A fixed set of batches circulates between two queues, which bounds the memory. */

enum {
    BATCH_COUNT = 3,
    BATCH_ROWS = 8192,
    BATCH_OWNED_BYTES = 1 << 20
};

struct batch {
    struct cell *cells;
    size_t row_count;
    bool owns_text;
    bool is_last;
};

struct stream {
    /* The reader's thread only. */
    struct rows rows;
    struct batch *filling;
    size_t filled_rows;
    GError *error; /* passes with the last batch */

    /* Constant. */
    _Alignas(64) rows_reader *read;
    size_t row_cells;
    GThread *thread;
    GAsyncQueue *empty;
    GAsyncQueue *full;
    struct batch batches[BATCH_COUNT];

    /* SQLite's thread only writes these. */
    struct batch *current;
    size_t next_row;
    gint is_closing;
};

static void batch_clear(struct batch *batch, size_t row_cells)
{
    for (size_t i = 0; batch->owns_text && i < batch->row_count * row_cells; i++) {
        if (batch->cells[i].kind == CELL_OWNED_TEXT)
            g_free((char *)batch->cells[i].text);
    }
    batch->row_count = 0;
}

static void filling_begin(struct stream *stream)
{
    stream->filling = g_async_queue_pop(stream->empty);
    batch_clear(stream->filling, stream->row_cells);
    stream->filled_rows = 0;
    stream->rows.next_cell = stream->filling->cells;
    stream->rows.owned_bytes = 0;
    stream->rows.is_unwanted = g_atomic_int_get(&stream->is_closing);
}

static void filling_end(struct stream *stream, bool is_last)
{
    stream->filling->row_count = stream->filled_rows;
    stream->filling->owns_text = stream->rows.owned_bytes > 0;
    stream->filling->is_last = is_last;
    g_async_queue_push(stream->full, stream->filling);
}

void rows_end_row(struct rows *rows)
{
    struct stream *stream = (struct stream *)rows;
    if (++stream->filled_rows < BATCH_ROWS && rows->owned_bytes < BATCH_OWNED_BYTES)
        return;
    filling_end(stream, false);
    filling_begin(stream);
}

static void *reader_main(void *state)
{
    struct stream *stream = state;
    filling_begin(stream);
    stream->read(&stream->rows, &stream->error);
    filling_end(stream, true);
    return NULL;
}

struct stream *stream_start(rows_reader *read, struct recording *recording,
                            const struct scope *scope, uint64_t columns)
{
    struct stream *stream = g_aligned_alloc(1, sizeof *stream, _Alignof(struct stream));
    *stream = (struct stream){
        .rows = {.recording = recording, .scope = scope, .columns = columns},
        .read = read,
        .row_cells = (size_t)__builtin_popcountll(columns),
        .empty = g_async_queue_new(),
        .full = g_async_queue_new(),
    };
    for (size_t i = 0; i < BATCH_COUNT; i++) {
        stream->batches[i].cells = g_new(struct cell, BATCH_ROWS * stream->row_cells + 1);
        g_async_queue_push(stream->empty, &stream->batches[i]);
    }
    stream->thread = g_thread_new("reader", reader_main, stream);
    stream->current = g_async_queue_pop(stream->full);
    return stream;
}

static void stream_turn(struct stream *stream)
{
    g_async_queue_push(stream->empty, stream->current);
    stream->current = g_async_queue_pop(stream->full);
    stream->next_row = 0;
}

const struct cell *stream_next(struct stream *stream, GError **error)
{
    while (stream->next_row == stream->current->row_count) {
        if (stream->current->is_last) {
            if (stream->error)
                g_propagate_error(error, g_steal_pointer(&stream->error));
            return NULL;
        }
        stream_turn(stream);
    }
    return stream->current->cells + stream->next_row++ * stream->row_cells;
}

void stream_free(struct stream *stream)
{
    g_atomic_int_set(&stream->is_closing, true);
    while (!stream->current->is_last)
        stream_turn(stream);
    g_thread_join(stream->thread);
    for (size_t i = 0; i < BATCH_COUNT; i++) {
        batch_clear(&stream->batches[i], stream->row_cells);
        g_free(stream->batches[i].cells);
    }
    g_async_queue_unref(stream->empty);
    g_async_queue_unref(stream->full);
    g_clear_error(&stream->error);
    g_aligned_free(stream);
}

const struct query_table *const query_tables[QUERY_TABLE_COUNT] = {
#define X(name) &name##_table,
    QUERY_TABLES(X)
#undef X
};

uint64_t query_column_bit(const struct query_table *table, const char *name)
{
    for (size_t i = 0; table->columns[i].name; i++) {
        if (g_str_equal(table->columns[i].name, name))
            return UINT64_C(1) << i;
    }
    return 0;
}

/* In SQLite, a type that contains "INT" stores and compares as an integer. */
static const char *declared_type(const struct query_column *column)
{
    return g_str_equal(column->type, "UNSIGNED") ? "UNSIGNED INTEGER" : column->type;
}

char *query_column_list(const struct query_table *table, uint64_t columns, bool with_types)
{
    GString *list = g_string_new(NULL);
    for (size_t i = 0; table->columns[i].name; i++) {
        if (!(columns >> i & 1))
            continue;
        g_string_append_printf(list, "%s%s", list->len > 0 ? ", " : "", table->columns[i].name);
        if (with_types)
            g_string_append_printf(list, " %s", declared_type(&table->columns[i]));
    }
    return g_string_free(list, false);
}
