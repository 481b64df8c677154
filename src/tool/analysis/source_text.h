/* Finds and reads a source file that a recording names. Neither its path nor its bytes are trusted.
 */
#pragma once

#include "tool/recording/model.h"

enum {
    SOURCE_LINE_MAX_BYTES = 500
};

/* How the file compares with the one that was built. */
enum source_match {
    SOURCE_UNKNOWN,
    SOURCE_SAME,      /* by the compiler's checksum */
    SOURCE_DIFFERS,   /* likewise */
    SOURCE_UNCHANGED, /* since the recording, when it was no newer than the binary */
    SOURCE_CHANGED,   /* likewise */
    SOURCE_NEWER,     /* modified after the binary, perhaps only touched */
    SOURCE_EDITED,    /* an interpreted one, modified after the recording began */
    SOURCE_UNEDITED,  /* one that was not, and is still at its path */
    SOURCE_TOO_SHORT, /* the code has lines past its end */
    SOURCE_NAMELESS,  /* the function's name is not above its lines */
};

struct source_text {
    char *path; /* where it was found */
    enum source_match match;
    uint32_t line_count;
    GString *bytes;
    GArray *starts; /* uint32_t: the offset of each line, and of the end */
};

struct source_search {
    const struct recording *recording;
    const char *const *directories; /* the user's, ending with NULL */
};

/* Looks in the user's directories, at `path` itself and in the current directory. In a directory,
 * the longest tail of the path that exists counts. A file with the right checksum goes before any
 * other. If there is none, the error has only the reason. */
struct source_text *source_text_find(const struct source_search *search,
                                     const struct module *module, const char *path, GError **error);
void source_text_free(struct source_text *text);

/* A line from 1, without its line end, and cut with "…" if it is too long. NULL if there is no such
 * line. Free it with g_free(). */
char *source_text_line(const struct source_text *text, uint32_t number);
