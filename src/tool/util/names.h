/* A few names out of many, for a message that says what there is to choose from. */
#pragma once

#include <glib.h>

/* "'a', 'b' and 'c'", or "'a', … 'h' and 12 more": the first distinct ones among `names`, each cut
 * if it is very long. Free it with g_free(). */
char *names_list(const GPtrArray *names);
