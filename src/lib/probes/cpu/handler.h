/* The sampler's signal handler, and what it shares with the code that arms the clocks. */
#pragma once

#include "lib/core/thread.h"
#include "lib/probes/cpu/sampling.h"

#include <signal.h>

/* A timer's signal that is more overdue than this was blocked, or held up by a long system call. */
enum {
    SAMPLE_LATE_NS = 20000000
};

/* Returns false, and changes nothing, if the host handles the signal or it is to be avoided. */
bool handler_install(int signal);
bool handler_is_installed(int signal);
bool handler_is_samplers(const struct sigaction *action);
void handler_avoid(const sigset_t *set);

/* Puts back what handler_install() found, and discards the signal wherever it is pending. */
void handler_uninstall(int signal);

/* Whether one of the sampler's clocks sent this. */
bool handler_owns(const siginfo_t *info);

/* The part of the thread's exact CPU time, past rounding, that is neither sampled nor skipped. */
int64_t thread_unsampled_ns(const struct live_thread *thread);

/* The thread's exact CPU time that is neither in a sample nor counted as skipped. */
uint64_t thread_unaccounted_ns(const struct live_thread *thread);
