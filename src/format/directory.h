/* Where regions live, and how `tacho run` and the process find each other. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

/* Set by `tacho run` to a directory of its own. Processes put their regions there and never remove
 * them: the collector does, after draining. */
#define RUN_DIRECTORY_VARIABLE "TACHO_RUN_DIR"
#define RUN_DIRECTORY_PREFIX "tacho-run-" /* of its name in the directory below */

/* Writes the absolute path of TACHO_DIR, else /dev/shm/tacho-UID, and creates it with mode 0700 if
 * it is missing. The default must be a real directory that belongs to the user and is closed to
 * others. On failure, returns false with errno set (EPERM if it is someone else's) and the path
 * written. */
bool directory_prepare(char *path, size_t capacity);
