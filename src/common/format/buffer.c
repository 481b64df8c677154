#include "common/format/buffer.h"

#include "common/format/encode.h"

#include <stdlib.h>

enum {
    FIRST_CAPACITY = 256
};

static bool buffer_grow(struct buffer *buffer, size_t needed)
{
    size_t capacity = buffer->capacity ? 2 * buffer->capacity : FIRST_CAPACITY;
    if (capacity < needed)
        capacity = needed;
    uint8_t *data = realloc(buffer->data, capacity);
    if (!data)
        return false;
    buffer->data = data;
    buffer->capacity = capacity;
    return true;
}

uint8_t *buffer_reserve(struct buffer *buffer, size_t bytes)
{
    if (!buffer->failed && (!buffer->data || bytes > buffer->capacity - buffer->size))
        buffer->failed = !buffer_grow(buffer, buffer->size + bytes);
    return buffer->failed ? NULL : buffer->data + buffer->size;
}

void buffer_put(struct buffer *buffer, const void *data, size_t bytes)
{
    uint8_t *at = buffer_reserve(buffer, bytes);
    if (!at || bytes == 0)
        return;
    memcpy(at, data, bytes);
    buffer->size += bytes;
}

bool buffer_pad_to(struct buffer *buffer, size_t size)
{
    if (size <= buffer->size)
        return true;
    uint8_t *at = buffer_reserve(buffer, size - buffer->size);
    if (!at)
        return false;
    memset(at, 0, size - buffer->size);
    buffer->size = size;
    return true;
}

void buffer_put_uint(struct buffer *buffer, uint64_t value)
{
    uint8_t *at = buffer_reserve(buffer, UINT_MAX_BYTES);
    if (at)
        buffer->size += (size_t)(encode_uint(at, value) - at);
}

void buffer_put_text(struct buffer *buffer, const void *text, size_t length)
{
    buffer_put_uint(buffer, length);
    buffer_put(buffer, text, length);
}

void buffer_put_string(struct buffer *buffer, const char *string)
{
    buffer_put_text(buffer, string, strlen(string));
}

void buffer_move_text(struct buffer *buffer, struct buffer *part)
{
    buffer_put_text(buffer, part->data, part->size);
    buffer->failed |= part->failed;
    part->size = 0;
}

void buffer_free(struct buffer *buffer)
{
    free(buffer->data);
    *buffer = (struct buffer){0};
}
