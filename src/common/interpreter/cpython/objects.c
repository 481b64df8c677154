/* Reads strings and the other objects that a code object points to. */
#include "common/interpreter/cpython/walk.h"

#include <sys/param.h>

bool cpython_object_is(struct walker *walker, const struct object *object, enum cpython_type type)
{
    const struct cpython *python = walker->python;
    if (object->copied_bytes < python->object_size + sizeof(uintptr_t))
        return false;
    /* The allocator's link replaces the count of a freed object. Later versions put flags there. */
    if (python->minor <= 11 && word_at(object->copy, 0) - 1 >= UINT32_MAX)
        return false;
    uintptr_t actual = word_at(object->copy, python->object_type);
    uintptr_t names[2];
    if (actual == walker->types[type])
        return true;
    /* A program that embeds Python may hold the type in use, as a copy relocation. */
    if (!read_pair(walker->reader, names, actual + python->type_name,
                   python->types[type] + python->type_name) ||
        names[0] != names[1])
        return false;
    walker->types[type] = actual;
    return true;
}

struct object_stream cpython_stream_open(struct walker *walker, const struct object *object,
                                         size_t offset, size_t bytes)
{
    size_t copied = offset < object->copied_bytes ? MIN(bytes, object->copied_bytes - offset) : 0;
    return (struct object_stream){
        .walker = walker,
        .at = object->copy + offset,
        .end = object->copy + offset + copied,
        .next = object->address + offset + copied,
        .left_bytes = bytes - copied,
    };
}

bool cpython_stream_refill(struct object_stream *stream)
{
    struct walker *walker = stream->walker;
    size_t bytes = MIN(stream->left_bytes, sizeof walker->rest);
    if (stream->failed || !bytes ||
        !read_bytes(walker->reader, walker->rest, stream->next, bytes)) {
        stream->failed = true;
        return false;
    }
    stream->at = walker->rest;
    stream->end = walker->rest + bytes;
    stream->next += bytes;
    stream->left_bytes -= bytes;
    return true;
}

static size_t utf8_put(char *to, uint32_t point)
{
    /* Python holds the bytes of a path that is not UTF-8 as surrogates. */
    if (point == 0 || point > 0x10ffff || (point >= 0xd800 && point <= 0xdfff))
        point = 0xfffd;
    if (point < 0x80) {
        *to = (char)point;
        return 1;
    }
    size_t bytes = point < 0x800 ? 2 : point < 0x10000 ? 3 : 4;
    for (size_t i = bytes - 1; i > 0; i--, point >>= 6)
        to[i] = (char)(0x80 | (point & 0x3f));
    *to = (char)(0xff00U >> bytes | point);
    return bytes;
}

bool cpython_string_read(struct walker *walker, const struct object *string, char *to, size_t size)
{
    static const char cut[] = "...";
    enum {
        KIND = 7,
        COMPACT = 8,
        ASCII = 16,
        MAX_POINT_BYTES = 4
    };
    const struct cpython *python = walker->python;
    if (!cpython_object_is(walker, string, TYPE_STRING) ||
        string->copied_bytes < python->string_state + sizeof(int32_t))
        return false;
    uint32_t state =
        (uint32_t)int_at(string->copy, python->string_state) >> python->string_kind_shift;
    size_t width = state & KIND;
    size_t length = word_at(string->copy, python->object_size);
    if (!(state & COMPACT) || (width != 1 && width != 2 && width != 4) || length > INT32_MAX)
        return false;

    size_t data = state & ASCII ? python->string_ascii_data : python->string_wide_data;
    struct object_stream stream = cpython_stream_open(walker, string, data, length * width);
    size_t used = 0;
    for (; length > 0 && used + MAX_POINT_BYTES + sizeof cut <= size; length--) {
        uint32_t point = 0;
        for (size_t i = 0; i < width; i++)
            point |= (uint32_t)stream_byte(&stream) << 8 * i;
        used += utf8_put(to + used, point);
    }
    to[used] = '\0';
    if (length > 0)
        memcpy(to + used, cut, sizeof cut);
    return !stream.failed;
}
