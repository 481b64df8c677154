/* Reads for how long the process's cgroup was throttled. Safe in a signal handler. It opens files,
 * so the program's threads may call it only while there is one. */
#pragma once

#include "common/proc/cgroup.h"

/* Start it zeroed. The text is here, so that a safe point needs no room for it. */
struct quota {
    uint64_t due_ns;
    uint64_t read_ns; /* 0 while there is no quota */
    uint64_t throttled_ns;
    char stat_path[CGROUP_PATH_BYTES];
    char text[CGROUP_TEXT_BYTES];
};

struct quota_rise {
    uint64_t throttled_ns;
    uint64_t period_ns;
};

/* Leaves `due_ns` after `now_ns`. */
struct quota_rise quota_read_if_due(struct quota *quota, uint64_t now_ns);
