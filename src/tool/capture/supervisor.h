/* Does the service thread's work for the processes of a run, so that they need no such thread: it
 * holds their task clocks, and keeps their CPU counts and signs of life current. The outside
 * recorder does the rest. See struct supervision in common/format/region.h.
 */
#pragma once

#include "tool/capture/region_file.h"
#include "tool/capture/run_directory.h"

struct supervisor;

/* Tells the processes that start in this run that they may rely on the caller. Call it once the
 * outside recorder works, and before `child` execs. NULL if the child's waits cannot be read; the
 * other functions take that for a supervisor with nothing to do. */
struct supervisor *supervisor_start(const struct run_directory *directory, pid_t child,
                                    bool follows_threads);

/* `file` stays open until it is removed again. */
void supervisor_add(struct supervisor *supervisor, const struct region_file *file);
void supervisor_remove(struct supervisor *supervisor, const struct region_file *file);

/* Returns the nanoseconds until it should be called again. */
int64_t supervisor_poll(struct supervisor *supervisor);

/* Tells the processes that still run to look after themselves. */
void supervisor_free(struct supervisor *supervisor);
