/* What the viewer does to URLs when a profile is shared without them.
 *
 * It looks in the table of strings and in fields that a schema points out, and nowhere else. There
 * it knows four schemes, and takes a URL to end at white space or a closing parenthesis. */
#pragma once

#include <stdbool.h>

enum urls {
    URLS_NONE,
    URLS_REMOVABLE, /* the viewer would remove them all */
    URLS_STUBBORN   /* some part of one would stay */
};

enum urls urls_in_text(const char *text);

/* For a text that is meant as one URL, with or without a scheme. */
bool url_is_removable(const char *url);

/* The same URL in a spelling that the viewer removes whole, or NULL if it has none. */
char *url_removable_new(const char *url);

/* For where the viewer does not look: "curl https://<URL>". */
char *urls_removed_new(const char *text);
