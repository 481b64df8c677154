/* Remembers which file locks the process holds, and records the release of one that it held for
 * long. Who waits cannot be known. Keeps errno, and is safe in a signal handler. */
#pragma once

#include "lib/probes/wakes.h"

#include <fcntl.h>

#define FILE_RANGE_OF_FLOCK ((struct file_range){-1, 0})
#define FILE_RANGE_ALL ((struct file_range){INT64_MIN, 0})

/* One that is relative to the position or the end is taken for the whole file. */
static inline struct file_range file_range_of(const struct flock *lock)
{
    return lock->l_whence == SEEK_SET && lock->l_len >= 0
               ? (struct file_range){lock->l_start, lock->l_len}
               : (struct file_range){0, 0};
}

void file_lock_taken(int descriptor, struct file_range range);

/* The descriptor must still be open. `ticks` is from before the release. */
void file_lock_released(int descriptor, struct file_range range, const char *call, uint64_t ticks,
                        uintptr_t caller_sp);

bool file_lock_is_held(int descriptor);

/* As the process exits. */
void file_locks_release_all(void);
