/* The one way to read untrusted bytes. The fields are those of common/format/record.h.
 *
 * Failure is sticky: a read past the end gives zeroes and empties the cursor, so a loop on
 * cursor_has_more() always ends, and `failed` needs checking only before the values are used.
 */
#pragma once

#include "common/format/frame.h"
#include "common/format/record.h"

#include <stdbool.h>
#include <string.h>

_Static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__, "stored numbers are copied as they are");

struct cursor {
    const uint8_t *at;
    size_t left;
    bool failed;
};

static inline struct cursor cursor_make(const void *data, size_t bytes)
{
    return (struct cursor){.at = bytes ? data : "", .left = bytes};
}

static inline bool cursor_has_more(const struct cursor *cursor)
{
    return cursor->left > 0;
}

/* Returns false. */
static inline bool cursor_fail(struct cursor *cursor)
{
    cursor->left = 0;
    cursor->failed = true;
    return false;
}

/* Steps over `bytes` and returns a cursor on them. If they are not there, both have failed. */
static inline struct cursor cursor_take(struct cursor *cursor, uint64_t bytes)
{
    if (bytes > cursor->left) {
        cursor_fail(cursor);
        return *cursor;
    }
    struct cursor part = {.at = cursor->at, .left = bytes, .failed = cursor->failed};
    if (bytes > 0) /* an empty cursor may be at NULL */
        cursor->at += bytes;
    cursor->left -= bytes;
    return part;
}

static inline bool cursor_copy(struct cursor *cursor, void *out, size_t bytes)
{
    struct cursor part = cursor_take(cursor, bytes);
    if (part.failed)
        memset(out, 0, bytes);
    else
        memcpy(out, part.at, bytes);
    return !part.failed;
}

static inline uint64_t cursor_uint(struct cursor *cursor)
{
    uint64_t value = 0;
    for (int shift = 0; shift < 64 && cursor->left > 0; shift += 7) {
        uint8_t byte = *cursor->at++;
        cursor->left--;
        value |= (uint64_t)(byte & 0x7f) << shift;
        if (byte < 0x80)
            return value;
    }
    cursor_fail(cursor);
    return 0;
}

static inline uint64_t cursor_uint_below(struct cursor *cursor, uint64_t limit)
{
    uint64_t value = cursor_uint(cursor);
    if (value < limit)
        return value;
    cursor_fail(cursor);
    return 0;
}

/* Reads a count and that many uints. Those past `capacity` are dropped; missing ones are 0. */
static inline void cursor_uints(struct cursor *cursor, uint64_t *values, size_t capacity)
{
    uint64_t count = cursor_uint(cursor);
    for (size_t i = 0; i < capacity; i++)
        values[i] = i < count ? cursor_uint(cursor) : 0;
    for (uint64_t i = capacity; i < count && !cursor->failed; i++)
        cursor_uint(cursor);
}

static inline struct cursor cursor_text(struct cursor *cursor)
{
    return cursor_take(cursor, cursor_uint(cursor));
}

/* Reads text that ends in a NUL. */
static inline const char *cursor_string(struct cursor *cursor)
{
    size_t length = cursor->left ? strnlen((const char *)cursor->at, cursor->left) : 0;
    struct cursor text = cursor_take(cursor, length + 1);
    return text.failed ? "" : (const char *)text.at;
}

/* Reads a time in units of 1 << shift ticks, and returns what the clock is after it. */
static inline uint64_t cursor_time(struct cursor *cursor, uint64_t clock_ticks, int shift)
{
    return clock_ticks + ((uint64_t)unzigzag(cursor_uint(cursor)) << shift);
}

static inline frame_t cursor_frame(struct cursor *cursor, frame_t before)
{
    uint64_t step = cursor_uint(cursor);
    uint64_t module =
        step & 1 ? cursor_uint_below(cursor, FRAME_MODULE_ZONE + 1) : frame_module(before);
    return frame_make((uint32_t)module, frame_address(before) + (uint64_t)unzigzag(step >> 1));
}
