/* Saves an open file again after its name was removed, or taken by another file. The descriptors
 * must be open for reading. No function here replaces a file. */
#pragma once

#include "tool/util/error.h"

/* Whether `path` still leads to the open file. */
bool rescue_is_at(int fd, const char *path);

/* Copies the file to `path`, and creates the directories that are missing. Returns the copy's
 * descriptor, or -1 with errno set. */
int rescue_to(int fd, const char *path);

/* A new name beside `path`: "a/r.tacho" gives "a/r.saved-1f2e3d4c.tacho" for the tag "saved". */
char *rescue_name(const char *path, const char *tag);

/* Joins the files under such a name, or failing that in the temporary directory. Returns its path,
 * or NULL if neither can be written. */
char *rescue_aside(const int *fds, size_t count, const char *path, const char *tag);

/* Adds to the message that `what` is in `path`, or is lost if that is NULL. */
void rescue_tell(GError **error, const char *what, const char *path);
