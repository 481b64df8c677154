/* Decodes co_linetable. A stream gives zeros after its end, which end every loop here. */
#include "common/interpreter/cpython/walk.h"

enum {
    MAX_TABLE_BYTES = 1 << 20
};

/* 3.10: pairs of a length in bytes of code and a change of line. */
static int64_t line_in_pairs(struct object_stream *table, int64_t line, int64_t index)
{
    for (int64_t end = 0; !table->failed;) {
        end += stream_byte(table);
        int change = (stream_byte(table) ^ 0x80) - 0x80;
        if (change != INT8_MIN)
            line += change;
        if (2 * index < end)
            return change == INT8_MIN ? 0 : line;
    }
    return 0;
}

static int64_t signed_varint(struct object_stream *table)
{
    uint64_t value = 0;
    uint8_t byte = 0x40;
    for (unsigned shift = 0; byte & 0x40 && shift < 36; shift += 6) {
        byte = stream_byte(table);
        value |= (uint64_t)(byte & 0x3f) << shift;
    }
    return value & 1 ? -(int64_t)(value >> 1) : (int64_t)(value >> 1);
}

/* From 3.11: only an entry's first byte has the top bit, and it holds a form and a length. */
static int64_t line_in_locations(struct object_stream *table, int64_t line, int64_t index)
{
    enum {
        SAME_LINE = 10,
        NO_COLUMNS = 13,
        LONG = 14,
        NO_LOCATION = 15
    };
    for (int64_t end = 0; !table->failed;) {
        uint8_t first = stream_byte(table);
        if (!(first & 0x80))
            continue;
        int form = first >> 3 & 0xf;
        if (form == NO_COLUMNS || form == LONG)
            line += signed_varint(table);
        else if (form > SAME_LINE && form < NO_COLUMNS)
            line += form - SAME_LINE;
        end += (first & 7) + 1;
        if (index < end)
            return form == NO_LOCATION ? 0 : line;
    }
    return 0;
}

uint32_t cpython_line_find(struct walker *walker, const struct object *table, int32_t first_line,
                           int64_t index)
{
    const struct cpython *python = walker->python;
    if (index < 0)
        return (uint32_t)first_line;
    if (!cpython_object_is(walker, table, TYPE_BYTES))
        return 0;
    size_t bytes = word_at(table->copy, python->object_size);
    struct object_stream stream = cpython_stream_open(
        walker, table, python->bytes_data, bytes < MAX_TABLE_BYTES ? bytes : MAX_TABLE_BYTES);
    int64_t line = python->minor == 10 ? line_in_pairs(&stream, first_line, index)
                                       : line_in_locations(&stream, first_line, index);
    return stream.failed || line < 0 || line > INT32_MAX ? 0 : (uint32_t)line;
}
