/* Creates and removes this process's region. Safe in a forked child.
 *
 * The region goes to the first of these places that takes it:
 *
 *   1. the directory of `tacho run`
 *   2. a memfd that is handed to `tacho run`
 *   3. TACHO_DIR or the default directory, which is made again if it was removed
 *   4. the default directory of the user that the process has become
 *   5. a memfd, which can be dumped while the process lives
 *   6. private memory
 */
#pragma once

#include "common/format/region.h"

#include <stdbool.h>
#include <sys/types.h>

/* Chooses the directories, once, from the environment. */
void region_file_locate(void);

/* Whether `tacho run` collects and removes the region. */
bool region_file_is_collected(void);

/* Whether `tacho run` is there to do the service thread's work. */
bool region_file_is_supervised(void);

/* False once the program has a seccomp filter that no wrapper saw. */
bool region_file_may_start_thread(void);

/* Empty if the region has no file. */
const char *region_file_path(void);

/* Makes a region and sets recorder.region. In a forked child the new one takes the place of the
 * parent's, and its catalogue. Call region_hold_settle() afterwards. Returns false if there is no
 * memory at all. */
bool region_file_create(uint32_t wanted_bytes, enum clock_kind clock);

/* Tells `tacho run` to expect a region from a child, or with a negative PID no longer to. Safe
 * after vfork. */
void region_file_expect_child(pid_t pid);

/* For a process that is about to end badly: if its region has no file, or no longer, leaves a copy
 * in the directory. Safe in a signal handler; changes errno. */
void region_file_rescue(void);

/* At a clean exit. The mapping stays, for whatever records later. */
void region_file_remove(void);

/* Keeps the region open in the service thread's table of descriptors, so that a reader can reach
 * it through /proc when it has no name: a memfd, or a file that was removed. */

/* Leaves a memfd open among the host's descriptors, until region_hold_settle(). -1 is none. */
void region_hold_offer(int descriptor);

/* Whether no reader could find the region unless the service thread takes what is offered. */
bool region_file_needs_holder(void);

/* Closes what was offered, once the service thread has its copy. */
void region_hold_settle(bool has_service);

/* Gives the calling thread a table of its own that holds only the region: what was offered, else
 * the file at `path`. Returns false if the thread still shares the host's table. */
bool region_hold_take(const char *path);
