/* What another process has mapped, and the ways to the files behind that. Nothing here stops the
 * process or writes to it. */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <sys/types.h>

/* As a line of /proc/PID/maps or a PERF_RECORD_MMAP2 gives it. */
struct mapping {
    uint64_t start;
    uint64_t end;
    uint64_t offset; /* in the file */
    uint64_t device; /* from makedev() */
    uint64_t inode;  /* 0 for anonymous memory and "[vdso]" */
    const char *path;
};

/* False unless it is a line of /proc/PID/maps. The path points into the line. */
bool mapping_parse(char *line, struct mapping *mapping, bool *is_executable);

/* Opens the very file that is mapped, or returns -1. */
int mapping_open(pid_t pid, const struct mapping *mapping);

/* The same for a deleted file or a memfd, which the process or the caller may still have open. It
 * looks at each of their descriptors. */
int mapping_open_deleted(pid_t pid, const struct mapping *mapping);

/* Copies up to the first unreadable page. Returns the bytes read. */
size_t process_memory_read(pid_t pid, void *to, uintptr_t from, size_t size_bytes);
