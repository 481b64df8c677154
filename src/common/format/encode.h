/* Writes the fields of common/format/record.h. The caller has made room for the most that each can
 * take. Each function returns the end of what it wrote. Safe in a signal handler. */
#pragma once

#include "common/format/frame.h"
#include "common/format/record.h"

#include <string.h>

enum {
    UINT_MAX_BYTES = 10,
    SHORT_UINT_LIMIT = 1 << 14,
    FRAME_MAX_BYTES = 8 + 3,
    CONTEXT_RECORD_MAX_BYTES = RECORD_HEAD_BYTES + UINT_MAX_BYTES,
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

/* The low 28 bits of a value as four bytes of a uint, less their top bits. */
static inline uint32_t uint_spread(uint64_t value)
{
    uint32_t halves = (uint32_t)(value & 0x3fff) | (uint32_t)(value << 2 & 0x3fff0000);
    return halves + (halves & 0x3f803f80);
}

/* A uint below 1 << 7 * size_bytes that always takes that many, at most 4. It writes 4. */
static inline uint8_t *encode_padded_uint(uint8_t *at, uint64_t value, int size_bytes)
{
    uint32_t bytes = uint_spread(value) | 0x808080U >> (32 - 8 * size_bytes);
    memcpy(at, &bytes, sizeof bytes);
    return at + size_bytes;
}

/* The bytes of encode_uint(), four at a time, for values such as ids that are seldom small. It can
 * write past the end that it returns, but not past UINT_MAX_BYTES. */
static inline __attribute__((always_inline)) uint8_t *encode_wide_uint(uint8_t *at, uint64_t value)
{
    for (int i = 0; i < 2; i++, at += 4, value >>= 28) {
        uint32_t bytes = uint_spread(value);
        if (__builtin_expect(value >> 28 == 0, 1)) {
            int last = (31 - __builtin_clz(bytes | 1)) / 8;
            bytes |= 0x808080U >> (24 - 8 * last);
            memcpy(at, &bytes, sizeof bytes);
            return at + last + 1;
        }
        bytes |= 0x80808080;
        memcpy(at, &bytes, sizeof bytes);
    }
    return encode_uint(at, value);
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

/* A whole RECORD_CONTEXT. */
static inline uint8_t *encode_context(uint8_t *record, uint64_t context)
{
    return encode_head(record, RECORD_CONTEXT,
                       encode_wide_uint(record + RECORD_HEAD_BYTES, context));
}
