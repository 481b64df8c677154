/* Finds a process's CPU quota, and reads for how long it has been throttled, in cgroup v1 or v2.
 * Safe in a signal handler, if the reader of files is. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define CGROUP_ROOT "/sys/fs/cgroup"

enum {
    CGROUP_PATH_BYTES = 512,
    CGROUP_TEXT_BYTES = 2048, /* for /proc/PID/cgroup and for cpu.stat */
};

/* Reads the start of a file, and terminates it. */
typedef bool cgroup_file_reader(const char *path, char *text, size_t capacity);

/* Sets `stat_path` to the cpu.stat of the nearest cgroup that has a quota, if there is one.
 * `memberships` is the text of /proc/PID/cgroup, and `root` is where cgroups are mounted. */
bool cgroup_find_quota(const char *memberships, const char *root, cgroup_file_reader *read_file,
                       char stat_path[CGROUP_PATH_BYTES]);

/* From the text of cpu.stat. It is the sum over all CPUs, and rises as each throttling ends. */
bool cgroup_parse_throttled(const char *stat, uint64_t *throttled_ns);
