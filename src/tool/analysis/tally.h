/* Adds up time by key, and knows the key that has the most. */
#pragma once

#include <glib.h>

struct tally_entry {
    const void *key;
    const void *example; /* that was added with it first */
    double time_ns;
};

/* Zeroed, it is empty. */
struct tally {
    GHashTable *entries;
    struct tally_entry most;
    double total_ns;
};

void tally_add(struct tally *tally, const void *key, const void *example, double time_ns);

/* Removes `most`, and finds the next. */
void tally_drop_most(struct tally *tally);

/* Frees the entries. `most` and the total stay. */
void tally_clear(struct tally *tally);
