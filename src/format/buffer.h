/* A growing run of bytes on the C heap, for building chunks. A zeroed buffer is empty.
 *
 * Running out of memory is sticky: later writes do nothing, so check `failed` once at the end.
 */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

struct buffer {
    uint8_t *data;
    size_t size;
    size_t capacity;
    bool failed;
};

/* Returns room for `bytes` more at the end, or NULL. Raise `size` by what you use of it. */
uint8_t *buffer_reserve(struct buffer *buffer, size_t bytes);

void buffer_put(struct buffer *buffer, const void *data, size_t bytes);

/* The fields of format/record.h. */
void buffer_put_uint(struct buffer *buffer, uint64_t value);
void buffer_put_text(struct buffer *buffer, const void *text, size_t length);
void buffer_put_string(struct buffer *buffer, const char *string);

/* Leaves the buffer zeroed. */
void buffer_free(struct buffer *buffer);
