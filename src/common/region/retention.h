/* Bounds the regions that dead processes leave in the directory. Safe in a signal handler.
 *
 * Each kind of end has a count of its own, so a loop of commands that fail or are killed evicts
 * only its like. The region of an image that called exec, or exited with 0, is simply removed.
 */
#pragma once

#include <stdatomic.h>
#include <stdint.h>

enum {
    KEPT_CRASHES = 16,      /* by a fault, and as many again by another signal */
    KEPT_FAILED_EXITS = 8,  /* of processes that lived under a second, under a minute, and longer */
    KEPT_SHARE_DIVISOR = 4, /* of the file system; the newest crash is kept whatever its size */
};

/* In a crowded directory, `random` decides whether this process does the work, so that a start
 * costs the same on average however many processes are alive. With 0 it does. */
void retention_sweep(const char *directory, uint64_t random);

/* The same for a forked child, which is about to add a region. It sweeps only if the directory has
 * grown since the last sweep by a sibling. `size_bytes` is the directory's st_size, and
 * `swept_count` is shared by the siblings and starts at 0. */
void retention_sweep_if_grown(const char *directory, uint64_t random, uint64_t size_bytes,
                              _Atomic uint32_t *swept_count);
