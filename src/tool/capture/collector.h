/* Follows every region that a command and its descendants make in a run directory.
 *
 * It has no thread and never waits for a process: the caller polls it at the pace that it asks for.
 */
#pragma once

#include "common/region/consumer.h"
#include "tool/capture/outside/inside.h"
#include "tool/capture/run_directory.h"
#include "tool/capture/supervisor.h"

#include <sys/types.h>

struct collector;

/* `command_pid` is the caller's child. `directory` must outlive the collector. Raises the caller's
 * limit on open files, so start the child first. `inside` is told of each region. */
struct collector *collector_start(const struct run_directory *directory, pid_t command_pid,
                                  struct chunk_sink sink, struct inside *inside);

/* The collector's own sink, for an outside recorder of the same processes. It learns from the
 * chunks which processes are recorded though they have no region. */
struct chunk_sink collector_outside_sink(struct collector *collector);

/* From now on the supervisor is told of each live region. NULL ends that. */
void collector_set_supervisor(struct collector *collector, struct supervisor *supervisor);

/* The user ended the recording, so survivors are no surprise. */
void collector_note_interrupt(struct collector *collector);

/* Finds new regions at once. */
void collector_discover(struct collector *collector);

/* Unmaps the regions that have been dead for a while. Call it when whoever reads `inside` has just
 * caught up. */
void collector_forget_dead(struct collector *collector);

/* Finds new regions, drains all, and finishes and removes those of dead processes. Returns the time
 * until it should be called again. */
int64_t collector_poll(struct collector *collector);

/* Saves what is left once the command has ended, and frees the collector. Processes that still run
 * are not disturbed. Fails if no process was recorded, from inside or outside. With
 * `expects_region`, warns if all were recorded only from outside. */
bool collector_finish(struct collector *collector, int wait_status, int64_t ended_ns,
                      bool expects_region, GError **error);
