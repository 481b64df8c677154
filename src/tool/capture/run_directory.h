/* The directory that one `tacho run` gives its processes for their regions.
 *
 * Its owner holds an flock on it, so one without a lock was left by a collector that was killed.
 */
#pragma once

#include "common/format/chunk.h"
#include "tool/util/error.h"

#include <dirent.h>

struct run_directory {
    char *path;
    DIR *entries;          /* holds the lock */
    struct intake *intake; /* for the regions that cannot be put there */
};

/* Makes a new one. Abandoned ones beside it are cleared away once their processes are dead, and
 * their regions are kept as those of any dead process. */
bool run_directory_create(struct run_directory *directory, GError **error);

/* Sets the variables by which processes find it. */
char **run_directory_export(const struct run_directory *directory, char **environment);

/* The paths of the regions that are in it now, or were handed over. */
GPtrArray *run_directory_list(const struct run_directory *directory);

/* Tells the sink of the libraries whose files had been handed over at the last listing. */
void run_directory_pass_libraries(const struct run_directory *directory,
                                  const struct chunk_sink *sink);

/* Removes one of the regions. */
void run_directory_release(const struct run_directory *directory, const char *path);

/* Processes that still run keep their mappings, and put new regions beside it. */
void run_directory_remove(struct run_directory *directory);
