/* The regions in the user's directory, those of every `tacho run` included, and those of live
 * processes that were removed from it. */
#pragma once

#include "tool/capture/region_file.h"

#include <glib.h>
#include <stdbool.h>
#include <stdint.h>
#include <sys/types.h>

/* A region, and its process as it was when the region was looked at. */
struct listed_region {
    char *path;
    struct process_identity identity; /* its texts end in a NUL */
    enum region_state state;
    uint64_t checked_unix_ns; /* the process's last sign of life */
    uint64_t memory_bytes;    /* that the file takes */
    int crash_signal;         /* of its fault, or 0 */
    bool is_spent;            /* it called exec or exited with 0, and only awaits removal */
    bool is_collected;        /* it is in the directory of a `tacho run` */
};

struct region_list {
    char *directory;
    GArray *regions;     /* struct listed_region, in the order in which they started */
    GPtrArray *refusals; /* a message for each file that could not be opened as a region */
};

/* Fails if the directory cannot be read, or is not to be trusted. */
struct region_list *region_list_new(GError **error);
void region_list_free(struct region_list *list);

/* Finds the regions of live processes that have no name in the directory, because they were removed
 * or never had one. The service thread holds each open, and /proc shows that to the same user
 * without ptrace, so Yama does not refuse it. */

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
