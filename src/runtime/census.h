/* The service thread's view of the other threads, through /proc/self/task. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <sys/types.h>

struct census {
    int directory;     /* -1 without /proc */
    pid_t own_tids[2]; /* Tacho's threads, which are not recorded */
    size_t last_count; /* the kernel's count of threads at the last search */
    size_t last_live;  /* the registry's, likewise */
};

void census_open(struct census *census);

/* Adds threads that have not called in. Cheap when nothing changed. Returns whether it found any.
 */
bool census_search(struct census *census);

/* Brings each thread's CPU time, name and missed samples up to date, and retires those that are
 * gone. */
void census_check(struct census *census);

/* Whether all of the host's own threads have ended. */
bool census_host_has_left(const struct census *census);
