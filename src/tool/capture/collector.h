/* Follows every region that a command and its descendants make in a run directory.
 *
 * It has no thread and never waits for a process: the caller polls it at the pace that it asks for.
 */
#pragma once

#include "common/region/consumer.h"
#include "tool/capture/run_directory.h"

#include <sys/types.h>

struct collector;

/* `command_pid` is the caller's child. `directory` must outlive the collector. Raises the caller's
 * limit on open files, so start the child first. */
struct collector *collector_start(const struct run_directory *directory, pid_t command_pid,
                                  struct chunk_sink sink);

/* Finds new regions, drains all, and finishes and removes those of dead processes. Returns the time
 * until it should be called again. */
int64_t collector_poll(struct collector *collector);

/* Saves what is left once the command has ended, and frees the collector. Processes that still run
 * are not disturbed. Fails if no process was recorded. */
bool collector_finish(struct collector *collector, int wait_status, GError **error);
