/* The sampler's signal handler, and what it shares with the code that arms the clocks. */
#pragma once

#include "lib/core/thread.h"
#include "lib/probes/cpu/sampling.h"

#include <signal.h>

/* A timer's signal that is more overdue than this was blocked, or held up by a long system call. */
enum {
    SAMPLE_LATE_NS = 20000000
};

void handler_describe(struct sigaction *action);
bool handler_is_samplers(const struct sigaction *action);

/* A wait that takes a mask can open a signal that is pending, and then ends at once. Returns
 * whether one of Tacho's did that to the calling thread since the last call. */
bool handler_has_cut_wait(void);
void handler_note_cut_wait(void);

/* Whether one of the sampler's clocks sent this. */
bool handler_owns(const siginfo_t *info);

/* The part of the thread's exact CPU time, past rounding, that is neither sampled nor skipped. */
int64_t thread_unsampled_ns(const struct live_thread *thread);

/* The thread's exact CPU time that is neither in a sample nor counted as skipped. */
uint64_t thread_unaccounted_ns(const struct live_thread *thread);
