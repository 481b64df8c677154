/* The table of formats, and the way from a format's function to a file. */
#include "tool/export/export.h"

#include <glib.h>
#include <string.h>

#define ZLIB_CONST
#include <zlib.h>

#include "tool/util/output.h"

#define GZIP_ENDING ".gz"

const struct export_format export_formats[] = {
    {"firefox", "for the Firefox Profiler", {".json"}, EXPORT_TEXT, .write = export_firefox},
    {"perfetto",
     "for Perfetto",
     {".pftrace", ".perfetto-trace", ".perfetto"},
     EXPORT_BINARY,
     .write = export_perfetto},
    {"chrome",
     "Chrome's trace events",
     {".trace.json", ".chrome.json"},
     EXPORT_TEXT,
     .write = export_chrome},
    {"jfr", "for JDK Mission Control and jfr", {".jfr"}, EXPORT_BINARY, .write = export_jfr},
    {"pprof",
     "one view, for go tool pprof",
     {".pprof", ".pb"},
     EXPORT_GZIP,
     .write_view = export_pprof},
    {"folded",
     "one view as text, for flame graphs",
     {".folded", ".collapsed"},
     EXPORT_TEXT,
     .write_view = export_folded},
    {"svg", "one view as a flame graph", {".svg"}, EXPORT_TEXT, .write_view = export_svg},
    {0},
};

const struct export_format *export_format_named(const char *name)
{
    g_autofree char *word = g_strstrip(g_strdup(name));
    for (const struct export_format *format = export_formats; format->name; format++) {
        if (g_ascii_strcasecmp(word, format->name) == 0)
            return format;
    }
    return NULL;
}

/* The longest ending that fits decides. */
const struct export_format *export_format_for_path(const char *path)
{
    g_autofree char *name = g_ascii_strdown(path, -1);
    if (g_str_has_suffix(name, GZIP_ENDING))
        name[strlen(name) - strlen(GZIP_ENDING)] = '\0';
    const struct export_format *found = NULL;
    size_t longest = 0;
    for (const struct export_format *format = export_formats; format->name; format++) {
        for (const char *const *ending = format->endings; *ending; ending++) {
            if (g_str_has_suffix(name, *ending) && strlen(*ending) > longest) {
                found = format;
                longest = strlen(*ending);
            }
        }
    }
    return found;
}

static bool path_is_gzip(const char *path)
{
    g_autofree char *name = g_ascii_strdown(path, -1);
    return g_str_has_suffix(name, GZIP_ENDING);
}

bool export_to_path(const struct export_format *format, const struct stack_view *view,
                    struct recording *recording, const struct scope *scope, const char *path,
                    GError **error)
{
    struct output *output = output_open(path, error);
    if (!output)
        return false;
    if (format->encoding != EXPORT_TEXT && output_is_terminal(output)) {
        output_abort(output);
        return fail(error, "%s is a binary format, which a terminal cannot show; give -o a name",
                    format->name);
    }

    bool is_gzip = format->encoding == EXPORT_GZIP || path_is_gzip(path);
    FILE *gzip = is_gzip ? gzip_open(output_stream(output)) : NULL;
    FILE *stream = gzip ?: output_stream(output);
    bool is_whole = format->write ? format->write(recording, scope, stream, error)
                                  : format->write_view(recording, scope, view, stream, error);
    if (gzip)
        fclose(gzip);

    if (is_whole)
        return output_commit(output, error);
    output_abort(output);
    return false;
}

/* zlib's deflate behind a stdio stream. Its own gzdopen() needs a descriptor, which outputs lack.
 */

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
