/* Arithmetic of an array that grows without moving, by mapping segments as it needs them, so that
 * it takes address space in proportion to its use.
 *
 * Segment 0 has `first` elements, and each later one as many as all before it.
 */
#pragma once

#include <stdint.h>

static inline int segment_of(uint32_t index, uint32_t first)
{
    return index < first ? 0 : 32 - __builtin_clz(index / first);
}

/* The index of its first element. */
static inline uint32_t segment_start(int segment, uint32_t first)
{
    return segment == 0 ? 0 : first << (segment - 1);
}

static inline uint32_t segment_length(int segment, uint32_t first)
{
    return segment == 0 ? first : segment_start(segment, first);
}
