/* Writes readings, on a lane of the service thread's own and in the name of the thread that they
 * are about. That thread is pinned. */
#pragma once

#include "runtime/usage/counts.h"

void usage_log_thread(struct lane *lane, const struct thread *thread, const struct counts *used);

/* Also updates the gauges, which viewers draw as tracks. */
void usage_log_process(struct lane *lane, const struct thread *thread, const struct counts *used);
