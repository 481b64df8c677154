/* What merge, cut and scrub share: each writes a recording as another recording. */
#pragma once

#include "tool/cli/input.h"
#include "tool/recording/edit/edit.h"

#define REWRITE_OUTPUT_OPTION                                                          \
    {                                                                                  \
        "output", 'o', "OUT", 0, "The recording to write, or - for standard output", 0 \
    }

/* The FILE and -o of a command that takes one recording. */
struct rewrite_paths {
    const char *input;
    const char *output;
};

/* For the keys that a command's own parser does not know. */
error_t rewrite_parse(int key, const char *argument, const struct argp_state *state,
                      struct rewrite_paths *paths);

/* Writes the edited recording, and prints its notices. */
bool rewrite(struct input *input, const struct edit *edit, const char *path, GError **error);
