/* Reads a source file whose path comes from debug information or a recording, and is not trusted.
 */
#pragma once

#include "tool/symbols/source_stamp.h"

#include <glib.h>
#include <stdbool.h>
#include <sys/stat.h>

enum {
    SOURCE_MAX_BYTES = 64 << 20
};

struct source_file {
    GString *bytes; /* the caller frees it */
    uint64_t modified_unix_ns;
};

/* Only a regular file within the limit is read. Where nothing is at the path, it sets no error. */
bool source_file_read(const char *path, struct source_file *file, GError **error);

void source_checksum(const GString *bytes, uint8_t checksum[SOURCE_CHECKSUM_BYTES]);

/* For a file that the compiler gave no checksum of. `module` is the status of the module's file. */
struct source_stamp source_stamp_take(const char *path, const struct stat *module);
