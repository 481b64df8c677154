/* The sampler's signal handler, and what it shares with the code that arms the clocks. */
#pragma once

#include "lib/core/thread.h"

#include <signal.h>

struct sampling {
    _Atomic int signal; /* 0 while nothing is sampled */
    _Atomic uint64_t period_ns;
    _Atomic uint32_t armed_count;             /* rises whenever a thread starts to be sampled */
    void (*_Atomic request_fast_clock)(void); /* NULL if the timers are enough */
};

extern __attribute__((visibility("hidden"))) struct sampling sampling;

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

/* The thread's system time, in whole scheduler ticks. */
uint64_t thread_system_ns(const struct live_thread *thread);
