/* The formats that a recording can be exported to. Each has a file or folder of its own, a function
 * declared here, and a row in the table in export.c. */
#pragma once

#include "analysis/scope.h"

#include <stdio.h>

/* Writes what is in the scope. A failed write shows in the stream, for whoever closes it. */
typedef bool export_function(struct recording *recording, const struct scope *scope, FILE *stream,
                             GError **error);

export_function export_firefox;
export_function export_folded;

struct export_format {
    const char *name;
    const char *summary;
    const char *endings[3]; /* of file names, the usual one first; NULL after the last */
    export_function *write;
};

/* Ends with a row whose name is NULL. */
extern const struct export_format export_formats[];

/* Both ignore case and return NULL if no format fits. A path may end in .gz as well. */
const struct export_format *export_format_named(const char *name);
const struct export_format *export_format_for_path(const char *path);

/* Writes the export to `path`, or to standard output for "-". A name that ends in .gz is
 * compressed. If it fails, an earlier file of that name is left as it was. */
bool export_to_path(const struct export_format *format, struct recording *recording,
                    const struct scope *scope, const char *path, GError **error);
