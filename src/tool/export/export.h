/* The formats that a recording can be exported to. Each has a file or folder of its own, a function
 * declared here, and a row in the table in export.c. */
#pragma once

#include <stdio.h>

#include "tool/analysis/stack_views.h"

/* Writes what is in the scope. A failed write shows in the stream, for whoever closes it. */
typedef bool export_function(struct recording *recording, const struct scope *scope, FILE *stream,
                             GError **error);

/* The same for a format that holds one view of the stacks. */
typedef bool export_view_function(struct recording *recording, const struct scope *scope,
                                  const struct stack_view *view, FILE *stream, GError **error);

export_function export_firefox;
export_function export_perfetto;
export_function export_chrome;
export_function export_jfr;
export_view_function export_pprof;
export_view_function export_folded;
export_view_function export_svg;

enum export_encoding {
    EXPORT_TEXT,
    EXPORT_BINARY,
    EXPORT_GZIP, /* whatever the file's name */
};

struct export_format {
    const char *name;
    const char *summary;
    const char *endings[4]; /* of file names, the usual one first; NULL after the last */
    enum export_encoding encoding;
    export_function *write; /* one of these two is NULL */
    export_view_function *write_view;
};

/* Ends with a row whose name is NULL. */
extern const struct export_format export_formats[];

/* Both ignore case and return NULL if no format fits. A path may end in .gz as well. */
const struct export_format *export_format_named(const char *name);
const struct export_format *export_format_for_path(const char *path);

/* Writes the export to `path`, or to standard output for "-". A name that ends in .gz is
 * compressed. If it fails, an earlier file of that name is left as it was. `view` is for the
 * formats that take one. */
bool export_to_path(const struct export_format *format, const struct stack_view *view,
                    struct recording *recording, const struct scope *scope, const char *path,
                    GError **error);

/* A stdio stream that compresses into another. */

/* fclose() on the result ends the gzip data and leaves `target` open. A failed write shows in
 * `target`. */
FILE *gzip_open(FILE *target);
