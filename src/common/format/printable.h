/* Users' text in a message from code that has libc alone. The rest has tool/util/text.h. */
#pragma once

#include <stdio.h>

/* Copies `text`, with each byte that is not printable ASCII spelled out as in \x1b. What does not
 * fit is left out. Returns `copy`. */
static inline const char *printable_copy(char *copy, size_t capacity, const char *text)
{
    size_t length = 0;
    for (; *text && length + sizeof "\\x00" <= capacity; text++) {
        if (*text >= ' ' && *text <= '~')
            copy[length++] = *text;
        else
            length += (size_t)snprintf(copy + length, sizeof "\\x00", "\\x%02x", *text & 0xff);
    }
    copy[length] = '\0';
    return copy;
}
