/* Writes the values of common/format/marker_record.h. */
#pragma once

#include "common/format/marker_record.h"
#include "lib/core/recorder.h"

static inline tacho_value_kind value_kind(const tacho_value *value)
{
    return (uint8_t)value->head_;
}

/* 0 for a value that is not text. */
static inline uint64_t value_text_bytes(const tacho_value *value)
{
    return value->head_ >> 8;
}

/* All of a value but its text. It may write to all of VALUE_MAX_BYTES. */
static inline uint8_t *encode_tagged(uint8_t *at, unsigned kind, uint64_t number)
{
    /* Counting leading zeroes would be slower: baseline x86-64 does it in microcode on AMD. */
    size_t size_bytes = number <= UINT16_MAX ? 2 : 4;
    size_bytes = number <= UINT32_MAX ? size_bytes : 8;
    *at = (uint8_t)((kind << VALUE_KIND_SHIFT) + size_bytes);
    memcpy(at + 1, &number, sizeof number);
    return at + 1 + size_bytes;
}

/* Copies the first and the last `width` bytes, which may overlap. */
static inline void ends_copy(uint8_t *to, const uint8_t *from, size_t size_bytes, size_t width)
{
    memcpy(to, from, width);
    memcpy(to + size_bytes - width, from + size_bytes - width, width);
}

/* Text is mostly short, and a call to memcpy() would make its caller save registers. */
static inline uint8_t *text_copy(uint8_t *to, const uint8_t *from, size_t size_bytes)
{
    if (size_bytes >= 16) {
        for (size_t i = 16; i + 16 < size_bytes; i += 16) {
            memcpy(to + i, from + i, 16);
            __asm__(""); /* keeps the compiler from making that call of the loop */
        }
        ends_copy(to, from, size_bytes, 16);
    } else if (size_bytes >= 8) {
        ends_copy(to, from, size_bytes, 8);
    } else if (size_bytes >= 4) {
        ends_copy(to, from, size_bytes, 4);
    } else if (size_bytes > 0) {
        to[size_bytes / 2] = from[size_bytes / 2];
        ends_copy(to, from, size_bytes, 1);
    }
    return to + size_bytes;
}

/* What values_encode() needs besides room for the text. */
static inline size_t values_max_bytes(size_t count)
{
    return 1 + count * VALUE_MAX_BYTES;
}

/* `count` is at most TACHO_MAX_FIELDS. Returns NULL if the text is more than `spare_bytes`, which
 * must be below 64 KiB. */
static inline __attribute__((always_inline)) uint8_t *
values_encode(uint8_t *at, const tacho_value *values, size_t count, size_t spare_bytes)
{
    *at++ = (uint8_t)count;
    for (const tacho_value *value = values; count > 0; value++, count--) {
        uint64_t head = value->head_;
        if (LIKELY(head < TACHO_VALUE_TEXT)) {
            at = encode_tagged(at, (unsigned)head, value->bits_);
            continue;
        }
        if (UNLIKELY(__builtin_sub_overflow(spare_bytes, head >> 8, &spare_bytes)))
            return NULL;
        /* The head has the length where the record wants it, after one byte. */
        uint32_t start = (uint32_t)head;
        memcpy(at, &start, sizeof start);
        *at = (uint8_t)((head << VALUE_KIND_SHIFT) + sizeof(uint16_t));
        at = text_copy(at + 1 + sizeof(uint16_t), value->text_, head >> 8);
    }
    return at;
}
