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

/* Appends zeroes until the buffer has at least `size` bytes. */
bool buffer_pad_to(struct buffer *buffer, size_t size);

/* The fields of common/format/record.h. */
void buffer_put_uint(struct buffer *buffer, uint64_t value);
void buffer_put_text(struct buffer *buffer, const void *text, size_t length);
void buffer_put_string(struct buffer *buffer, const char *string);

/* Appends all of `part` as a text, and empties it. */
void buffer_move_text(struct buffer *buffer, struct buffer *part);

/* Leaves the buffer zeroed. */
void buffer_free(struct buffer *buffer);
