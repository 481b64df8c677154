/* What tells later whether a source file is the one that a module was built from. */
#pragma once

#include <stdint.h>

enum {
    SOURCE_CHECKSUM_BYTES = 16 /* MD5, as in DWARF 5 */
};

/* Who took the checksum. Stored: only append. */
enum stamp_origin {
    STAMP_NONE = 0,
    STAMP_COMPILER = 1,
    STAMP_RECORDER = 2, /* of a file that was no newer than the module */
};

struct source_stamp {
    enum stamp_origin origin;
    uint8_t checksum[SOURCE_CHECKSUM_BYTES];
    uint64_t built_unix_ns; /* when the module's file was last written; 0 if unknown */
};
