/* DWARF's number encodings. Runs in signal handlers. */
#include "common/unwind/dwarf_cursor.h"

enum {
    POINTER_NATIVE = 0x00,
    POINTER_ULEB = 0x01,
    POINTER_U16 = 0x02,
    POINTER_U32 = 0x03,
    POINTER_U64 = 0x04,
    POINTER_SLEB = 0x09,
    POINTER_S16 = 0x0a,
    POINTER_S32 = 0x0b,
    POINTER_S64 = 0x0c,
    POINTER_FORMAT_MASK = 0x0f,
    POINTER_FROM_ITSELF = 0x10,
    POINTER_ORIGIN_MASK = 0x70,
};

static int64_t sign_extend(uint64_t value, size_t bits)
{
    return bits == 0 || bits >= 64 ? (int64_t)value
                                   : (int64_t)(value << (64 - bits)) >> (64 - bits);
}

uint64_t dwarf_unsigned(struct dwarf_cursor *cursor, unsigned size_bytes)
{
    struct dwarf_cursor bytes = dwarf_take(cursor, size_bytes);
    uint64_t value = 0;
    while (bytes.end > bytes.at)
        value = value << 8 | *--bytes.end;
    return value;
}

int64_t dwarf_signed(struct dwarf_cursor *cursor, unsigned size_bytes)
{
    return sign_extend(dwarf_unsigned(cursor, size_bytes), (size_t)8 * size_bytes);
}

uint64_t dwarf_uleb(struct dwarf_cursor *cursor)
{
    uint64_t value = 0;
    for (unsigned shift = 0; shift < 64; shift += 7) {
        uint8_t byte = dwarf_byte(cursor);
        value |= (uint64_t)(byte & 0x7f) << shift;
        if (byte < 0x80)
            return value;
    }
    dwarf_fail(cursor);
    return 0;
}

int64_t dwarf_sleb(struct dwarf_cursor *cursor)
{
    const uint8_t *start = cursor->at;
    uint64_t value = dwarf_uleb(cursor);
    return sign_extend(value, 7 * (size_t)(cursor->at - start));
}

static uint64_t pointer_value(struct dwarf_cursor *cursor, uint8_t format)
{
    switch (format) {
    case POINTER_ULEB:
        return dwarf_uleb(cursor);
    case POINTER_SLEB:
        return (uint64_t)dwarf_sleb(cursor);
    case POINTER_U16:
        return dwarf_unsigned(cursor, 2);
    case POINTER_S16:
        return (uint64_t)dwarf_signed(cursor, 2);
    case POINTER_U32:
        return dwarf_unsigned(cursor, 4);
    case POINTER_S32:
        return (uint64_t)dwarf_signed(cursor, 4);
    case POINTER_NATIVE:
    case POINTER_U64:
    case POINTER_S64:
        return dwarf_unsigned(cursor, 8);
    default:
        dwarf_fail(cursor);
        return 0;
    }
}

uintptr_t dwarf_pointer(struct dwarf_cursor *cursor, uint8_t encoding)
{
    uintptr_t origin = 0;
    if ((encoding & POINTER_ORIGIN_MASK) == POINTER_FROM_ITSELF)
        origin = (uintptr_t)cursor->at;
    else if (encoding & POINTER_ORIGIN_MASK)
        dwarf_fail(cursor);
    return origin + pointer_value(cursor, encoding & POINTER_FORMAT_MASK);
}
