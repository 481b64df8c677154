/* JSON within a script element. It has < only in strings, and without that sign no text can end
 * the element. */
#pragma once

#include <stdio.h>
#include <string.h>

#define ESCAPED_LESS_THAN "\\u003c"

static inline size_t html_escaped_bytes(const char *data)
{
    size_t bytes = 0;
    for (; *data; data++)
        bytes += *data == '<' ? strlen(ESCAPED_LESS_THAN) : 1;
    return bytes;
}

static inline void html_escaped_write(FILE *stream, const char *data)
{
    for (; *data; data++) {
        if (*data == '<')
            fputs(ESCAPED_LESS_THAN, stream);
        else
            putc_unlocked(*data, stream);
    }
}
