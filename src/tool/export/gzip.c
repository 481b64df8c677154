/* zlib's deflate behind a stdio stream. Its own gzdopen() needs a descriptor, which outputs lack.
 */
#include "tool/export/gzip.h"

#include <glib.h>

#define ZLIB_CONST
#include <zlib.h>

enum {
    GZIP_WINDOW_BITS = MAX_WBITS + 16, /* adding 16 asks for gzip's header and trailer */
    GZIP_MEMORY_LEVEL = 8,
    /* Exports are mostly digits, on which the higher levels are much slower and gain little. */
    GZIP_LEVEL = 3
};

struct gzip {
    z_stream deflater;
    FILE *target;
};

static void gzip_drain(struct gzip *gzip, int flush)
{
    Bytef buffer[BUFSIZ];
    do {
        gzip->deflater.next_out = buffer;
        gzip->deflater.avail_out = sizeof buffer;
        deflate(&gzip->deflater, flush);
        fwrite(buffer, 1, sizeof buffer - gzip->deflater.avail_out, gzip->target);
    } while (gzip->deflater.avail_out == 0);
}

static ssize_t gzip_write(void *cookie, const char *bytes, size_t count)
{
    struct gzip *gzip = cookie;
    gzip->deflater.next_in = (const Bytef *)bytes;
    gzip->deflater.avail_in = count;
    gzip_drain(gzip, Z_NO_FLUSH);
    return count;
}

static int gzip_close(void *cookie)
{
    struct gzip *gzip = cookie;
    gzip_drain(gzip, Z_FINISH);
    deflateEnd(&gzip->deflater);
    g_free(gzip);
    return 0;
}

FILE *gzip_open(FILE *target)
{
    struct gzip *gzip = g_new0(struct gzip, 1);
    gzip->target = target;
    int status = deflateInit2(&gzip->deflater, GZIP_LEVEL, Z_DEFLATED, GZIP_WINDOW_BITS,
                              GZIP_MEMORY_LEVEL, Z_DEFAULT_STRATEGY);
    FILE *stream =
        fopencookie(gzip, "w", (cookie_io_functions_t){.write = gzip_write, .close = gzip_close});
    if (status != Z_OK || !stream)
        g_error("out of memory");
    return stream;
}
