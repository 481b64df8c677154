/* Opens the region that a user names: by a PID, a region's id or the path of its file. */
#pragma once

#include "store/region_file.h"

struct target {
    struct region_file file;
    char *path;
    char *name; /* for messages: "server (pid 12)" */
};

/* Of the images that had a PID, a live one is chosen, and else the newest. Fails if there is no
 * region, or it is another user's. */
bool target_open(struct target *target, const char *typed, GError **error);

/* The same, but fails for a process that is dead. */
bool target_open_live(struct target *target, const char *typed, GError **error);

/* Only for a target that was opened. */
void target_close(struct target *target);
