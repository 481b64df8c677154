/* Writes a recording again, each record once, without what an edit leaves out.
 *
 * Every section is rebuilt from what is kept, so nothing that was left out stays behind in the
 * file. Sections, names and trailing fields of entries that this version does not know are left out
 * too.
 */
#pragma once

#include "tool/recording/read/recording.h"

#include <stdio.h>

enum removal {
    REMOVE_URLS = 1 << 0,
    REMOVE_PATHS = 1 << 1,    /* fields, and the directories of programs, libraries and sources */
    REMOVE_COMMANDS = 1 << 2, /* command lines, and the settings that can hold text */
    REMOVE_HOST = 1 << 3,     /* its name, and the user's id */
};

struct edit {
    const bool *processes; /* kept, by process index; NULL for all */
    struct filter filter;  /* the events that are kept */
    /* Threads that the filter leaves out must leave no trace, so the markers that they aimed at
     * other threads go too. */
    bool hides_threads;
    unsigned removals;          /* enum removal */
    const bool *dropped_sites;  /* by site index; NULL for none */
    GHashTable *dropped_fields; /* a set of keys; may be NULL */
    const char *notice;         /* tells the file's reader of the edit; may be NULL */
};

#define EDIT_NOTHING ((struct edit){.filter = FILTER_ALL})

/* `resolver` names the frames of chunks that have no symbols. The caller checks `stream`. */
bool edit_write(struct recording *recording, const struct edit *edit,
                const struct resolver *resolver, FILE *stream, GError **error);
