/* Keeps the region open in the service thread's table of descriptors, so that a reader can reach
 * it through /proc when it has no name: a memfd, or a file that was removed. */
#pragma once

#include <stdbool.h>

/* Leaves a memfd open among the host's descriptors, until region_hold_settle(). -1 is none. */
void region_hold_offer(int descriptor);

/* Closes what was offered, once the service thread has its copy. */
void region_hold_settle(bool has_service);

/* Gives the calling thread a table of its own that holds only the region: what was offered, else
 * the file at `path`. Returns false if the thread still shares the host's table. */
bool region_hold_take(const char *path);
