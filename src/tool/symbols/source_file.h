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

struct source_bytes {
    GString *bytes; /* the caller frees it */
    uint64_t modified_unix_ns;
};

/* Only a regular file within the limit is read. Where nothing is at the path, it sets no error. */
bool source_file_read(const char *path, struct source_bytes *file, GError **error);

void source_checksum(const GString *bytes, uint8_t checksum[SOURCE_CHECKSUM_BYTES]);

/* `module` is the status of the module's file, or zeroed. `checksum` is the compiler's. If that is
 * NULL and `may_read` is set, the source file gives one. */
struct source_stamp source_stamp_take(const char *path, const struct stat *module,
                                      const uint8_t *checksum, bool may_read);
