/* Decompresses a zlib stream, for the library, which depends on libc alone. Safe in a signal
 * handler, and on any bytes.
 */
#pragma once

#include "common/unwind/dwarf_cursor.h"

enum {
    INFLATE_MAX_CODE_BITS = 15,
    INFLATE_LITERAL_CODES = 288,
    INFLATE_DISTANCE_CODES = 32,
};

/* A canonical Huffman code. */
struct inflate_code {
    uint16_t counts[INFLATE_MAX_CODE_BITS + 1]; /* of each length */
    uint16_t symbols[INFLATE_LITERAL_CODES];    /* in the order of their codes */
};

/* Working memory, which is too large for a handler's stack. It needs no setting up. */
struct inflater {
    struct dwarf_cursor input; /* failed on any error */
    uint32_t bits;
    unsigned bit_count;
    uint8_t *output;
    size_t done_bytes;
    size_t size_bytes;
    struct inflate_code literals;
    struct inflate_code distances;
    uint8_t lengths[INFLATE_LITERAL_CODES + INFLATE_DISTANCE_CODES];
};

/* False unless the stream holds exactly `size_bytes`, and its checksum is right. */
bool inflate_exactly(struct inflater *state, struct dwarf_cursor input, uint8_t *output,
                     size_t size_bytes);
