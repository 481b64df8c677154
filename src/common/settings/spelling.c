#include "common/settings/spelling.h"

#include <stdint.h>

enum {
    WORD_MAX_BYTES = 32
};

static size_t smaller(size_t a, size_t b)
{
    return a < b ? a : b;
}

static int ascii_lower(char letter)
{
    return letter >= 'A' && letter <= 'Z' ? letter - 'A' + 'a' : letter;
}

static bool same(char a, char b)
{
    return ascii_lower(a) == ascii_lower(b);
}

/* Insertions, deletions, replacements and swaps of neighbours each count as one. */
static size_t edits_between(const char *a, size_t a_length, const char *b, size_t b_length)
{
    uint8_t edits[WORD_MAX_BYTES + 1][WORD_MAX_BYTES + 1];
    for (size_t i = 0; i <= WORD_MAX_BYTES; i++)
        edits[i][0] = edits[0][i] = (uint8_t)i;
    for (size_t i = 1; i <= a_length; i++) {
        for (size_t j = 1; j <= b_length; j++) {
            size_t fewest = smaller(edits[i - 1][j], edits[i][j - 1]) + 1;
            fewest = smaller(fewest, edits[i - 1][j - 1] + !same(a[i - 1], b[j - 1]));
            if (i > 1 && j > 1 && same(a[i - 1], b[j - 2]) && same(a[i - 2], b[j - 1]))
                fewest = smaller(fewest, edits[i - 2][j - 2] + 1);
            edits[i][j] = (uint8_t)fewest;
        }
    }
    return edits[a_length][b_length];
}

void spelling_offer(struct spelling *spelling, const char *word)
{
    size_t typed_length = strnlen(spelling->typed, WORD_MAX_BYTES);
    size_t length = strnlen(word, WORD_MAX_BYTES);
    size_t edits = edits_between(spelling->typed, typed_length, word, length);
    if (edits <= (length + 1) / 2 && (!spelling->nearest || edits < spelling->edits)) {
        spelling->nearest = word;
        spelling->edits = edits;
    }
}

bool spelling_is(const char *typed, size_t length, const char *word)
{
    for (size_t i = 0; i < length; i++)
        if (word[i] == '\0' || !same(typed[i], word[i]))
            return false;
    return word[length] == '\0';
}
