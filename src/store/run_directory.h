/* The directory that one `tacho run` gives its processes for their regions.
 *
 * Its owner holds an flock on it, so one without a lock was left by a collector that was killed.
 */
#pragma once

#include "base/error.h"

#include <dirent.h>

struct run_directory {
    char *path;
    DIR *entries; /* holds the lock */
};

/* Makes a new one. Abandoned ones beside it are cleared away once their processes are dead, and
 * their regions are kept as those of any dead process. */
bool run_directory_create(struct run_directory *directory, GError **error);

/* The paths of the regions that are in it now. */
GPtrArray *run_directory_list(const struct run_directory *directory);

/* Processes that still run keep their mappings, and can make no new region. */
void run_directory_remove(struct run_directory *directory);
