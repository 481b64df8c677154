/* Reads DWARF's little-endian encodings from a range of bytes. Safe in a signal handler.
 *
 * A read past the end yields 0 and fails the cursor for good, so callers check once, at the end.
 */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

struct dwarf_cursor {
    const uint8_t *at;
    const uint8_t *end;
    bool failed;
};

static inline struct dwarf_cursor dwarf_range(const void *start, size_t size_bytes)
{
    return (struct dwarf_cursor){.at = start, .end = (const uint8_t *)start + size_bytes};
}

static inline size_t dwarf_left(const struct dwarf_cursor *cursor)
{
    return (size_t)(cursor->end - cursor->at);
}

static inline void dwarf_fail(struct dwarf_cursor *cursor)
{
    cursor->at = cursor->end;
    cursor->failed = true;
}

/* Splits off the next bytes as a cursor of their own. */
static inline struct dwarf_cursor dwarf_take(struct dwarf_cursor *cursor, uint64_t size_bytes)
{
    if (cursor->failed || size_bytes > dwarf_left(cursor)) {
        dwarf_fail(cursor);
        return *cursor;
    }
    cursor->at += size_bytes;
    return dwarf_range(cursor->at - size_bytes, size_bytes);
}

/* The rest of `range` from `address` on; failed if the address is outside it. */
static inline struct dwarf_cursor dwarf_from(struct dwarf_cursor range, uintptr_t address)
{
    dwarf_take(&range, address - (uintptr_t)range.at);
    return range;
}

uint64_t dwarf_unsigned(struct dwarf_cursor *cursor, unsigned size_bytes);
int64_t dwarf_signed(struct dwarf_cursor *cursor, unsigned size_bytes);
uint64_t dwarf_uleb(struct dwarf_cursor *cursor);
int64_t dwarf_sleb(struct dwarf_cursor *cursor);

static inline uint8_t dwarf_byte(struct dwarf_cursor *cursor)
{
    if (dwarf_left(cursor) > 0)
        return *cursor->at++;
    dwarf_fail(cursor);
    return 0;
}

/* A run of bytes that follows its own length. */
static inline struct dwarf_cursor dwarf_block(struct dwarf_cursor *cursor)
{
    return dwarf_take(cursor, dwarf_uleb(cursor));
}

/* A pointer in one of the DW_EH_PE encodings. Indirect pointers are not followed. */
uintptr_t dwarf_pointer(struct dwarf_cursor *cursor, uint8_t encoding);
