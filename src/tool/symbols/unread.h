/* Why some of a module's debug information could not be read. The reason is stored in the
 * recording, and reports say "Debug information of MODULE could not be read: REASON." */
#pragma once

#include <glib.h>

struct unread {
    char *reason; /* NULL if nothing went wrong. The owner frees it. */
};

/* Keeps the first reason, since later ones tend to follow from it. A reason is a clause with no
 * full stop. Its paths are absolute or base names, so that `tacho scrub` can shorten them. */
void unread_note(struct unread *unread, const char *format, ...) G_GNUC_PRINTF(2, 3);
