/* Writes readings, on a channel of the service thread's own and in the name of the thread that they
 * are about. That thread is pinned. */
#pragma once

#include "lib/probes/usage/counts.h"

void usage_log_thread(struct channel *channel, const struct live_thread *thread,
                      const struct counts *used);

/* Also updates the gauges, which viewers draw as tracks. */
void usage_log_process(struct channel *channel, const struct live_thread *thread,
                       const struct counts *used);
