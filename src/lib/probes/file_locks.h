/* Remembers which file locks the process holds, and records the release of one that it held for
 * long. Who waits cannot be known. Keeps errno, and is safe in a signal handler. */
#pragma once

#include "lib/probes/wakes.h"

void file_lock_taken(int descriptor, struct file_range range);

/* The descriptor must still be open. `ticks` is from before the release. */
void file_lock_released(int descriptor, struct file_range range, const char *call, uint64_t ticks,
                        uintptr_t caller_sp);

bool file_lock_is_held(int descriptor);

/* As the process exits. */
void file_locks_release_all(void);
