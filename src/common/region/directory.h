/* Where regions live, and how `tacho run` and the process find each other. */
#pragma once

#include <limits.h>
#include <stdbool.h>
#include <stddef.h>
#include <sys/stat.h>

/* Set by `tacho run` to a directory of its own. Processes put their regions there and never remove
 * them: the collector does, after draining. */
#define RUN_DIRECTORY_VARIABLE "TACHO_RUN_DIR"
#define RUN_DIRECTORY_PREFIX "tacho-run-" /* of its name in the directory below */

/* A region that can have no file is a memfd with this name, followed by the directory's path. */
#define REGION_MEMFD_PREFIX "tacho:"

/* In its own table, the service thread keeps the region open under this number. Readers find a
 * region that has no name through /proc. */
enum {
    REGION_HELD_DESCRIPTOR = 0
};

struct directory {
    bool is_default;
    char path[PATH_MAX - 32]; /* leaves room for a region's name */
};

/* Chooses the absolute path of TACHO_DIR, else the default. Sets errno on failure. */
bool directory_choose(struct directory *directory);

/* Chooses /dev/shm/tacho-UID. */
void directory_choose_default(struct directory *directory);

/* Creates it with mode 0700 if it is missing. The default must be a real directory that belongs to
 * the user and is closed to others. Sets errno on failure, to EPERM if it is someone else's. */
bool directory_make(const struct directory *directory, struct stat *status);

/* Chooses and makes the directory. Writes its path even on failure. */
bool directory_prepare(char *path, size_t capacity);
