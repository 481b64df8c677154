/* Buffers that spill to an unlinked temporary file, so that an export of any size needs bounded
 * memory. */
#include "tool/export/spool.h"

#include "tool/util/sorter.h"

#include <errno.h>

/* Spools: rows regrouped by stream.
 *
 * A stream is its extents in the file, in order, followed by the rows still in memory. When memory
 * is full, every stream that has rows there gains one extent. */

struct stream {
    struct scratch_stack extents;
    GByteArray *pending; /* NULL while empty */
    uint64_t row_count;
};

struct spool {
    struct stream *streams;
    uint32_t stream_count;
    size_t row_bytes;
    size_t memory_bytes;
    size_t pending_bytes;
    struct scratch scratch;
    GError *sort_failure;

    const struct stream *reading; /* NULL once its pending rows are reached */
    GArray *unread;               /* struct scratch_stack: its extents, from the last to the next */
    const uint8_t *next_row;
    const uint8_t *piece_end;
    GByteArray *loaded;
};

struct spool *spool_new(uint32_t stream_count, size_t row_bytes, size_t memory_bytes)
{
    struct spool *spool = g_new0(struct spool, 1);
    spool->streams = g_new0(struct stream, stream_count);
    spool->stream_count = stream_count;
    spool->row_bytes = row_bytes;
    spool->memory_bytes = memory_bytes;
    spool->unread = g_array_new(false, false, sizeof(struct scratch_stack));
    spool->loaded = g_byte_array_new();
    return spool;
}

void spool_free(struct spool *spool)
{
    for (uint32_t i = 0; i < spool->stream_count; i++)
        g_clear_pointer(&spool->streams[i].pending, g_byte_array_unref);
    scratch_close(&spool->scratch);
    g_clear_error(&spool->sort_failure);
    g_array_unref(spool->unread);
    g_byte_array_unref(spool->loaded);
    g_free(spool->streams);
    g_free(spool);
}

static void spool_spill(struct spool *spool)
{
    for (uint32_t i = 0; i < spool->stream_count; i++) {
        g_autoptr(GByteArray) rows = g_steal_pointer(&spool->streams[i].pending);
        if (rows)
            scratch_push(&spool->scratch, &spool->streams[i].extents, rows->data, rows->len);
    }
    spool->pending_bytes = 0;
}

void spool_append(struct spool *spool, uint32_t stream, const void *row)
{
    struct stream *target = &spool->streams[stream];
    if (!target->pending)
        target->pending = g_byte_array_new();
    g_byte_array_append(target->pending, row, spool->row_bytes);
    target->row_count++;
    spool->pending_bytes += spool->row_bytes;
    if (spool->pending_bytes >= spool->memory_bytes)
        spool_spill(spool);
}

uint64_t spool_row_count(const struct spool *spool, uint32_t stream)
{
    return spool->streams[stream].row_count;
}

void spool_rewind(struct spool *spool, uint32_t stream)
{
    spool->reading = &spool->streams[stream];
    g_array_set_size(spool->unread, 0);
    for (struct scratch_stack rest = spool->reading->extents; rest.size_bytes > 0;
         scratch_drop(&spool->scratch, &rest))
        g_array_append_val(spool->unread, rest);
    spool->next_row = spool->piece_end = NULL;
}

static const GByteArray *spool_next_piece(struct spool *spool)
{
    if (spool->scratch.failure || !spool->reading)
        return NULL;
    if (spool->unread->len == 0)
        return g_steal_pointer(&spool->reading)->pending;
    struct scratch_stack extent =
        g_array_index(spool->unread, struct scratch_stack, spool->unread->len - 1);
    g_array_set_size(spool->unread, spool->unread->len - 1);
    return scratch_pop(&spool->scratch, &extent, spool->loaded) ? spool->loaded : NULL;
}

const void *spool_next(struct spool *spool)
{
    if (spool->next_row == spool->piece_end) {
        const GByteArray *rows = spool_next_piece(spool);
        if (!rows)
            return NULL;
        spool->next_row = rows->data;
        spool->piece_end = rows->data + rows->len;
    }
    const void *row = spool->next_row;
    spool->next_row += spool->row_bytes;
    return row;
}

void spool_empty(struct spool *spool, uint32_t stream)
{
    g_autoptr(GByteArray) pending = spool->streams[stream].pending;
    spool->pending_bytes -= pending ? pending->len : 0;
    spool->streams[stream] = (struct stream){0};
}

static bool spool_is_sorted(struct spool *spool, uint32_t stream, GCompareFunc compare)
{
    g_autofree void *last = g_malloc(spool->row_bytes);
    spool_rewind(spool, stream);
    const void *row = spool_next(spool);
    while (row) {
        memcpy(last, row, spool->row_bytes);
        if ((row = spool_next(spool)) && compare(last, row) > 0)
            return false;
    }
    return true;
}

void spool_sort(struct spool *spool, uint32_t stream, GCompareFunc compare)
{
    if (spool->sort_failure || spool_is_sorted(spool, stream, compare))
        return;
    struct sorter *sorter = sorter_new(compare, spool->memory_bytes);
    spool_rewind(spool, stream);
    for (const void *row; (row = spool_next(spool));)
        memcpy(sorter_add(sorter, spool->row_bytes), row, spool->row_bytes);
    spool_empty(spool, stream);
    for (const void *row; (row = sorter_next(sorter));)
        spool_append(spool, stream, row);
    sorter_finish(sorter, &spool->sort_failure);
}

bool spool_check(struct spool *spool, GError **error)
{
    if (spool->sort_failure)
        return fail(error, "%s", spool->sort_failure->message);
    return scratch_check(&spool->scratch, error);
}

/* Backlogs: bytes built back to front.
 *
 * The page in memory fills from its end. Full pages are appended to the file, so the whole is that
 * page followed by the file's pages from last to first. */

struct backlog {
    uint8_t *page;
    size_t page_bytes;
    size_t free_bytes;
    FILE *file; /* NULL until a page is full */
    off_t saved_pages;
    int failure; /* an errno value */
};

struct backlog *backlog_new(size_t memory_bytes)
{
    struct backlog *backlog = g_new(struct backlog, 1);
    *backlog = (struct backlog){g_malloc(memory_bytes), memory_bytes, .free_bytes = memory_bytes};
    return backlog;
}

void backlog_free(struct backlog *backlog)
{
    if (backlog->file)
        fclose(backlog->file);
    g_free(backlog->page);
    g_free(backlog);
}

static void page_save(struct backlog *backlog)
{
    if (!backlog->file)
        backlog->file = scratch_open();
    if (!backlog->file || fwrite(backlog->page, backlog->page_bytes, 1, backlog->file) != 1)
        backlog->failure = errno;
    backlog->saved_pages++;
    backlog->free_bytes = backlog->page_bytes;
}

void backlog_prepend(struct backlog *backlog, const uint8_t *bytes, size_t count)
{
    while (count > 0 && !backlog->failure) {
        size_t piece = MIN(count, backlog->free_bytes);
        count -= piece;
        backlog->free_bytes -= piece;
        memcpy(backlog->page + backlog->free_bytes, bytes + count, piece);
        if (backlog->free_bytes == 0)
            page_save(backlog);
    }
}

bool backlog_write(struct backlog *backlog, FILE *stream, GError **error)
{
    if (backlog->failure)
        return scratch_fail(backlog->failure, error);
    size_t page_bytes = backlog->page_bytes;
    fwrite(backlog->page + backlog->free_bytes, 1, page_bytes - backlog->free_bytes, stream);
    while (backlog->saved_pages-- > 0) {
        if (fseeko(backlog->file, backlog->saved_pages * (off_t)page_bytes, SEEK_SET) != 0 ||
            fread(backlog->page, page_bytes, 1, backlog->file) != 1)
            return scratch_fail(errno, error);
        fwrite(backlog->page, 1, page_bytes, stream);
    }
    return true;
}
