/* The page in memory fills from its end. Full pages are appended to the file, so the whole is that
 * page followed by the file's pages from last to first. */
#include "tool/export/backlog.h"

#include "tool/export/scratch.h"

#include <errno.h>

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
