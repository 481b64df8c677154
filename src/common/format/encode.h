/* Writes the fields of common/format/record.h. The caller has made room for the most that each can
 * take. Each function returns the end of what it wrote. Safe in a signal handler. */
#pragma once

#include "common/format/frame.h"
#include "common/format/record.h"

#include <string.h>

enum {
    UINT_MAX_BYTES = 10,
    SHORT_UINT_LIMIT = 1 << 14,
    FRAME_MAX_BYTES = 8 + 3
};

static inline uint8_t *encode_uint(uint8_t *at, uint64_t value)
{
    for (; value >= 0x80; value >>= 7)
        *at++ = (uint8_t)(value | 0x80);
    *at++ = (uint8_t)value;
    return at;
}

/* A uint below SHORT_UINT_LIMIT that always takes two bytes, which needs no branch. */
static inline uint8_t *encode_short_uint(uint8_t *at, uint32_t value)
{
    _Static_assert(1 << SITE_ID_BITS <= SHORT_UINT_LIMIT, "a site fits");
    uint16_t bytes = (uint16_t)((value + (value & ~0x7fU)) | 0x80);
    memcpy(at, &bytes, sizeof bytes);
    return at + sizeof bytes;
}

static inline uint8_t *encode_text(uint8_t *at, const char *text, size_t length)
{
    return mempcpy(encode_uint(at, length), text, length);
}

/* Writes a time in units of 1 << shift ticks, rounded down, and advances the block's clock to it.
 */
static inline uint8_t *encode_time(uint8_t *at, uint64_t *clock_ticks, uint64_t ticks, int shift)
{
    int64_t units = (int64_t)(ticks - *clock_ticks) >> shift;
    *clock_ticks += (uint64_t)units << shift;
    return encode_uint(at, zigzag(units));
}

static inline uint8_t *encode_frame(uint8_t *at, frame_t before, frame_t frame)
{
    uint64_t step = zigzag((int64_t)(frame_address(frame) - frame_address(before))) << 1;
    if (frame_module(frame) == frame_module(before))
        return encode_uint(at, step);
    return encode_uint(encode_uint(at, step | 1), frame_module(frame));
}

/* A stack of `count` frames, outermost first, of which the previous stack supplies `kept`. */
static inline uint8_t *encode_stack(uint8_t *at, const frame_t *frames, size_t kept, size_t count,
                                    enum stack_end end)
{
    at = encode_uint(at, kept);
    at = encode_uint(at, (count - kept) << STACK_END_BITS | end);
    for (size_t i = kept; i < count; i++)
        at = encode_frame(at, i == kept ? 0 : frames[i - 1], frames[i]);
    return at;
}

/* Fills in the head of the record that runs from `record` to `end`. */
static inline uint8_t *encode_head(uint8_t *record, enum record_kind kind, uint8_t *end)
{
    uint32_t head = record_head(kind, (uint32_t)(end - record - RECORD_HEAD_BYTES));
    memcpy(record, &head, sizeof head);
    return end;
}
