/* Sampling above the kernel's tick rate, with a perf_event_open task clock per busy thread.
 *
 * The clock leaves out the kernel, so it needs no privilege and never interrupts a system call. Its
 * descriptor lives in the service thread's own table, or in the supervisor's, out of the host's
 * sight.
 */
#pragma once

#include "lib/core/thread.h"

#include <signal.h>

enum fast_clock_state {
    FAST_CLOCK_NONE,
    FAST_CLOCK_WANTED,
    FAST_CLOCK_RUNNING,
    FAST_CLOCK_REFUSED
};

/* These are safe in a signal handler. */

/* Returns true if the service thread has new work. */
bool fast_clock_request(struct live_thread *thread);

/* The service thread closes the clock when it next runs. */
void fast_clock_dismiss(struct live_thread *thread);

/* The calling thread, if its fast clock sent this signal; else NULL. */
struct live_thread *fast_clock_thread(const siginfo_t *info);

uint64_t fast_clock_period_ns(void);

/* The calling thread's clock has sent a signal. */
void fast_clock_heard(struct live_thread *thread);

/* For each tick of user time. A supervisor's clock goes when the supervisor does, and the thread's
 * timer then has to take over until it is heard again. */
bool fast_clock_has_fallen_silent(struct live_thread *thread);

/* Chooses who is asked for clocks, while no thread has one: the supervisor, which is to send this
 * signal, or with 0 the service thread. */
void fast_clocks_use_supervisor(int signal);

/* For the service thread: opens the clocks that are wanted and closes those that are not. */
void fast_clocks_serve(void);

bool fast_clocks_are_open(void);

/* Forgets every descriptor: in a forked child, and as the service thread leaves. */
void fast_clocks_reset(void);
