/* Decides when the process writes a snapshot of itself. A trigger only marks one as pending, and
 * the service thread writes it once the post-trigger window has passed. */
#pragma once

#include "common/format/trigger.h"
#include "common/settings/settings.h"

/* Under the profiler's lock, and in a forked child again. */
void snapshots_configure(const struct settings *settings);

/* For the service thread, in each round. Returns the longest that it may now sleep. */
uint64_t snapshots_serve(void);

/* Whether nothing will fall due unless the program runs. For the service thread. */
bool snapshots_are_idle(void);

/* Writes what is pending without waiting any longer. For the service thread as it stops. */
void snapshots_flush(void);

/* Writes what is pending, and the one for snapshot_at_exit=, once the region says how the
 * process ends. Without `may_write` it is safe in a signal handler, and leaves the work to the
 * service thread if there is one. */
void snapshots_finish(bool may_write, bool (*service_is_running)(void));

/* Fills in the time if it is 0, and keeps no pointer. Returns whether a snapshot will be written
 * for it. Safe in a signal handler. */
bool snapshots_trigger(struct trigger_entry trigger);

/* The recorder's hook. */
void snapshots_over_budget(uint64_t thread_id, uint32_t site, uint64_t start_ticks);

/* Whether the settings or the program's own calls ask for snapshots, which take a thread. */
bool snapshots_are_wanted(const struct settings *settings);

/* The program saves recordings of itself, and those need the waits that only a thread adds. */
void snapshots_expect_calls(void);
bool snapshots_are_called(void);
