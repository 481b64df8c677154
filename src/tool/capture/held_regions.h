/* Finds the regions of live processes that have no name in the directory, because they were removed
 * or never had one. The service thread holds each open, and /proc shows that to the same user
 * without ptrace, so Yama does not refuse it. */
#pragma once

#include <glib.h>
#include <stdbool.h>
#include <stdint.h>
#include <sys/types.h>

struct held_region {
    uint64_t id;
    bool is_collected; /* it was in the directory of a `tacho run` */
    char path[64];     /* under /proc */
};

/* Those that belong in `directory`, as struct held_region. Reads a link for each of the user's
 * threads. */
GArray *held_regions_list(const char *directory);

/* The path of a live process's region wherever it belongs, or NULL. */
char *held_region_find(pid_t pid);
