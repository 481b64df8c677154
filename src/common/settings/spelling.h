/* Words as users type them: in any case, with blanks around them, or misspelt. Nothing here
 * allocates or depends on the locale. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <string.h>

/* Start with only `typed` set, offer every valid word, then read `nearest`. */
struct spelling {
    const char *typed;
    const char *nearest; /* NULL if no word was near enough to suggest */
    size_t edits;
};

void spelling_offer(struct spelling *spelling, const char *word);

/* Whether `length` bytes of `typed` are `word`, in any case of ASCII. Safe in a signal handler. */
bool spelling_is(const char *typed, size_t length, const char *word);

#define BLANKS " \t\r\n"
#define NO_BREAK_SPACE "\u00a0" /* comes with text that is pasted from a page */

/* The number of bytes of blanks that `text` starts with. */
static inline size_t blank_span(const char *text)
{
    size_t span = strspn(text, BLANKS);
    while (strncmp(text + span, NO_BREAK_SPACE, 2) == 0)
        span += 2 + strspn(text + span + 2, BLANKS);
    return span;
}

/* `length` less the blanks at the end. */
static inline size_t blank_trim(const char *text, size_t length)
{
    for (;;) {
        if (length >= 1 && strchr(BLANKS, text[length - 1]))
            length -= 1;
        else if (length >= 2 && memcmp(text + length - 2, NO_BREAK_SPACE, 2) == 0)
            length -= 2;
        else
            return length;
    }
}
