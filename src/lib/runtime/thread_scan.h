/* The service thread's view of the other threads, through /proc/self/task. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <sys/types.h>

struct thread_scan {
    int directory;     /* -1 without /proc */
    pid_t own_tids[2]; /* Tacho's threads, which are not recorded */
    size_t last_count; /* the kernel's count of threads at the last search */
    size_t last_live;  /* the registry's, likewise */
};

void thread_scan_open(struct thread_scan *thread_scan);

/* Adds threads that have not called in. Cheap when nothing changed. Returns whether it found any.
 */
bool thread_scan_search(struct thread_scan *thread_scan);

/* Brings each thread's CPU time, name and missed samples up to date, and retires those that are
 * gone. */
void thread_scan_check(struct thread_scan *thread_scan);

/* Whether all of the host's own threads have ended. */
bool thread_scan_host_has_left(const struct thread_scan *thread_scan);
