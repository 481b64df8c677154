/* Buffers that spill to an unlinked temporary file, so that an export of any size needs bounded
 * memory. */
#include "tool/export/spool.h"

#include <errno.h>
#include <unistd.h>

/* Spools: rows regrouped by stream.
 *
 * A stream is its extents in the file, in order, followed by the rows still in memory. When memory
 * is full, every stream that has rows there gains one extent. */

struct extent {
    off_t offset;
    size_t size_bytes;
};

struct stream {
    GArray *extents;     /* NULL until it has one */
    GByteArray *pending; /* NULL while empty */
    uint64_t row_count;
};

struct spool {
    struct stream *streams;
    uint32_t stream_count;
    size_t row_bytes;
    size_t memory_bytes;
    size_t pending_bytes;
    FILE *file;  /* NULL until memory is first full */
    int failure; /* an errno value */

    const struct stream *reading;
    guint next_piece; /* an extent's index; the pending rows come after the last */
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
    spool->loaded = g_byte_array_new();
    return spool;
}

void spool_free(struct spool *spool)
{
    for (uint32_t i = 0; i < spool->stream_count; i++) {
        if (spool->streams[i].extents)
            g_array_unref(spool->streams[i].extents);
        if (spool->streams[i].pending)
            g_byte_array_unref(spool->streams[i].pending);
    }
    if (spool->file)
        fclose(spool->file);
    g_byte_array_unref(spool->loaded);
    g_free(spool->streams);
    g_free(spool);
}

static bool stream_spill(struct stream *stream, FILE *file)
{
    g_autoptr(GByteArray) rows = g_steal_pointer(&stream->pending);
    struct extent extent = {ftello(file), rows->len};
    if (!stream->extents)
        stream->extents = g_array_new(FALSE, FALSE, sizeof extent);
    g_array_append_val(stream->extents, extent);
    return fwrite(rows->data, rows->len, 1, file) == 1;
}

static bool spool_spill(struct spool *spool)
{
    if (!spool->file)
        spool->file = scratch_open();
    if (!spool->file)
        return false;
    for (uint32_t i = 0; i < spool->stream_count; i++) {
        if (spool->streams[i].pending && !stream_spill(&spool->streams[i], spool->file))
            return false;
    }
    spool->pending_bytes = 0;
    return fflush(spool->file) == 0;
}

void spool_append(struct spool *spool, uint32_t stream, const void *row)
{
    if (spool->failure)
        return;
    struct stream *target = &spool->streams[stream];
    if (!target->pending)
        target->pending = g_byte_array_new();
    g_byte_array_append(target->pending, row, spool->row_bytes);
    target->row_count++;
    spool->pending_bytes += spool->row_bytes;
    if (spool->pending_bytes >= spool->memory_bytes && !spool_spill(spool))
        spool->failure = errno;
}

uint64_t spool_row_count(const struct spool *spool, uint32_t stream)
{
    return spool->streams[stream].row_count;
}

void spool_rewind(struct spool *spool, uint32_t stream)
{
    spool->reading = &spool->streams[stream];
    spool->next_piece = 0;
    spool->next_row = spool->piece_end = NULL;
}

static const GByteArray *extent_load(struct spool *spool, const struct extent *extent)
{
    GByteArray *rows = g_byte_array_set_size(spool->loaded, extent->size_bytes);
    ssize_t read_bytes = pread(fileno(spool->file), rows->data, rows->len, extent->offset);
    if (read_bytes == (ssize_t)rows->len)
        return rows;
    spool->failure = read_bytes < 0 ? errno : EIO;
    return NULL;
}

static const GByteArray *spool_next_piece(struct spool *spool)
{
    const GArray *extents = spool->reading->extents;
    guint extent_count = extents ? extents->len : 0;
    if (spool->failure || spool->next_piece > extent_count)
        return NULL;
    guint piece = spool->next_piece++;
    if (piece == extent_count)
        return spool->reading->pending;
    return extent_load(spool, &g_array_index(extents, struct extent, piece));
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

bool spool_check(const struct spool *spool, GError **error)
{
    return !spool->failure || scratch_fail(spool->failure, error);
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
