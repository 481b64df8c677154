/* Reads the kernel's small text files without allocating. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <sys/types.h>

/* Reads the file into `text`, less its final newline. On failure `text` is empty. */
bool procfs_read_line(int directory, const char *path, char *text, size_t capacity);

/* The same for a thread's file. `directory` is /proc/self/task. */
bool procfs_read_task(int directory, pid_t tid, const char *file, char *text, size_t capacity);
