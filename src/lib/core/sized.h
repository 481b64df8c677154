/* Public structs begin with their size, and only grow. */
#pragma once

#include <stdint.h>
#include <string.h>

enum {
    FIRST_MARKER_OPTIONS_BYTES = 88,
    FIRST_MARKER_TYPE_BYTES = 80,
    FIRST_FIELD_BYTES = 48,
    FIRST_ZONE_OPTIONS_BYTES = 24,
};

/* Fills `to` with what the caller's version of the struct has, and zeroes for the rest. `from` may
 * be NULL. A size of 0 stands for `first_bytes`, the size in the first release. */
static inline void sized_copy(void *to, size_t to_bytes, const void *from, size_t first_bytes)
{
    size_t from_bytes = from != NULL ? *(const uint32_t *)from : 0;
    if (from != NULL && from_bytes == 0)
        from_bytes = first_bytes;
    if (from_bytes >= to_bytes) {
        memcpy(to, from, to_bytes);
        return;
    }
    memset(to, 0, to_bytes);
    if (from != NULL)
        memcpy(to, from, from_bytes);
}
