/* A fixed set of batches circulates between two queues, which bounds the memory. */
#include "tool/query/rows.h"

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
