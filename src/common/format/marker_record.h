/* What follows the site in a RECORD_MARK: values, then `uint parts`, then each part whose bit is
 * set, in the order of the bits. A record that ends early has none of the rest.
 *
 *   values  uint count, then that many of:
 *   value   a byte, tacho_value_kind << 4 | n, and the low n bytes of a 64-bit number. For text
 * that
 *           number is its length in bytes, and the bytes follow
 *   moment  a uint: ticks, or MOMENT_MONOTONIC | nanoseconds of CLOCK_MONOTONIC
 *
 * A gauge's record has one value, its level. A counter's has its sum, then its change.
 */
#pragma once

#include "common/format/decode.h"

#include <tacho/values.h>

#define MOMENT_MONOTONIC (UINT64_C(1) << 63)
#define TARGET_MAIN_THREAD UINT64_MAX

enum marker_part {
    MARKER_HAS_TIME = 1 << 0,   /* zigzag uint: a moment less the record's ticks, modulo 2^64 */
    MARKER_HAS_SINCE = 1 << 1,  /* likewise */
    MARKER_HAS_TARGET = 1 << 2, /* uint thread id, or TARGET_MAIN_THREAD */
    MARKER_HAS_FLOW = 1 << 3,   /* uint */
    MARKER_IS_START = 1 << 4,   /* these three take no bytes */
    MARKER_IS_END = 1 << 5,
    MARKER_ENDS_FLOW = 1 << 6,
    MARKER_HAS_NAME = 1 << 7, /* text */
    /* uint thread id and moment of its capture, both 0 for the record's own, then a stack that
     * keeps no frames and is not the block's previous stack for the next */
    MARKER_HAS_STACK = 1 << 8,
};

enum {
    VALUE_KIND_SHIFT = 4,
    VALUE_MAX_BYTES = 1 + 8,         /* text aside */
    MARKER_MAX_TEXT_BYTES = 1 << 20, /* of its values together */
};

static inline bool value_kind_is_text(uint64_t kind)
{
    return kind == TACHO_VALUE_TEXT || kind == TACHO_VALUE_TEXT16;
}

struct recorded_value {
    uint32_t kind; /* a tacho_value_kind, or one from a later version */
    uint64_t bits;
    struct cursor text;
};

struct recorded_marker {
    uint64_t parts;
    struct cursor values; /* from their count on */
    uint64_t time;
    uint64_t since;
    uint64_t target;
    uint64_t flow;
    struct cursor name;
    uint64_t stack_thread_id;
    uint64_t stack_time;
    struct cursor stack; /* for recorded_marker_stack() */
};

struct recorded_value recorded_value_read(struct cursor *values);

/* Returns false if the bytes make no sense. */
bool recorded_marker_read(const struct record *record, struct recorded_marker *marker);

/* The same. The stack is empty if the marker has none, or on failure. */
bool recorded_marker_stack(const struct recorded_marker *marker, struct recorded_stack *stack);
