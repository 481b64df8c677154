/* What flight_writers records, for tests that check every event.
 *
 * Each thread's even events are markers that carry their number and a text made from it. Its odd
 * events are zones. After each, the thread counts it in the file that is its standard input.
 */
#pragma once

#include <stdatomic.h>
#include <stddef.h>
#include <stdint.h>

enum {
    WRITER_COUNT = 3,
    WRITER_TEXT_BYTES = 9000 /* several blocks */
};

struct writer_progress {
    _Alignas(64) _Atomic uint64_t committed;
};

static inline size_t writer_text_length(uint64_t number)
{
    return number % 1022 == 0 ? number % WRITER_TEXT_BYTES : number % 23;
}

static inline char writer_text_byte(uint64_t writer, uint64_t number, size_t at)
{
    return (char)('a' + (writer + number / 2 + at) % 26);
}
