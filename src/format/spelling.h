/* Finds the word that a user most likely meant. Allocates nothing and ignores the locale. */
#pragma once

#include <stddef.h>

/* Start with only `typed` set, offer every valid word, then read `nearest`. */
struct spelling {
    const char *typed;
    const char *nearest; /* NULL if no word was near enough to suggest */
    size_t edits;
};

void spelling_offer(struct spelling *spelling, const char *word);

static inline char ascii_lower(char letter)
{
    return (char)(letter >= 'A' && letter <= 'Z' ? letter - 'A' + 'a' : letter);
}
