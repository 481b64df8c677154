/* Bounds the regions that dead processes leave in the directory. Safe in a signal handler.
 *
 * Crashes are evicted only by newer crashes. A lesser end has a count of its own: _exit() with a
 * failure, which crash handlers use, or a forked child that vanished at once, as it does when exec
 * or _exit() could not be marked. A region whose image called exec is simply removed.
 */
#pragma once

#include <stdint.h>

enum {
    KEPT_CRASHES = 16,
    KEPT_LESSER_ENDS = 8,
    KEPT_SHARE_DIVISOR = 4, /* of the file system; the newest crash is kept whatever its size */
};

/* In a crowded directory, `random` decides whether this process does the work, so that a start
 * costs the same on average however many processes are alive. */
void leftovers_sweep(const char *directory, uint64_t random);
