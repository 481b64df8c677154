/* A stream is its extents in the file, in order, followed by the rows still in memory. When memory
 * is full, every stream that has rows there gains one extent. */
#include "tool/export/spool.h"

#include "tool/export/scratch.h"

#include <errno.h>
#include <stdio.h>
#include <unistd.h>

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
