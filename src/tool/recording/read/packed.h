/* Holds a struct of mostly small or zero words in a fraction of its size. */
#pragma once

#include <stddef.h>

/* `bytes` is a multiple of 8. Free the result with g_free(). */
struct packed *packed_new(const void *object, size_t bytes);

/* NULL gives zeroes. */
void packed_read(const struct packed *packed, void *object, size_t bytes);
