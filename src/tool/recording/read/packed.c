/* Each group of eight words is a byte that says which are not zero, and then those as LEB128. */
#include "tool/recording/read/packed.h"

#include <glib.h>
#include <stdint.h>
#include <string.h>

enum {
    GROUP_WORDS = 8,
    WORD_MAX_BYTES = 11, /* with its share of the group's byte */
};

struct packed *packed_new(const void *object, size_t bytes)
{
    size_t count = bytes / sizeof(uint64_t);
    uint8_t *start = g_alloca(count * WORD_MAX_BYTES);
    uint8_t *at = start;
    uint8_t *group = start;
    for (size_t i = 0; i < count; i++) {
        uint64_t word;
        memcpy(&word, (const char *)object + i * sizeof word, sizeof word);
        if (i % GROUP_WORDS == 0) {
            group = at++;
            *group = 0;
        }
        *group |= (word != 0) << i % GROUP_WORDS;
        for (; word != 0; word >>= 7)
            *at++ = (word & 0x7f) | (word > 0x7f ? 0x80 : 0);
    }
    return g_memdup2(start, at - start);
}

void packed_read(const struct packed *packed, void *object, size_t bytes)
{
    memset(object, 0, bytes);
    const uint8_t *at = (const uint8_t *)packed;
    uint8_t group = 0;
    for (size_t i = 0; at && i < bytes / sizeof(uint64_t); i++) {
        if (i % GROUP_WORDS == 0)
            group = *at++;
        uint64_t word = 0;
        for (int shift = 0, has_more = group >> i % GROUP_WORDS & 1; has_more; shift += 7) {
            word |= (uint64_t)(*at & 0x7f) << shift;
            has_more = *at++ >> 7;
        }
        memcpy((char *)object + i * sizeof word, &word, sizeof word);
    }
}
