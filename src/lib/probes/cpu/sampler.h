/* Samples each thread while it is on a CPU.
 *
 * Every thread has a timer on its tick-charged CPU clock. That counts system time, never wakes a
 * sleeper, and fires at most once per scheduler tick. For higher rates, a thread that proves busy
 * also gets a fast clock (lib/probes/cpu/fast_clock.h), which sees user time only; the timer then
 * supplies just the system time.
 */
#pragma once

#include "lib/core/thread.h"

enum clock_holder {
    CLOCK_HOLDER_NONE,
    CLOCK_HOLDER_SERVICE,
    CLOCK_HOLDER_SUPERVISOR, /* only for SIGURG and SIGSTKFLT */
};

/* Starts, changes or, with a rate of 0, ends sampling. Not for two threads at once. The signal is
 * the one to prefer: see lib/probes/cpu/claims.h. */
void sampler_configure(uint32_t rate_hz, int signal, enum clock_holder holder);

/* The same, but the timers take no samples. They only give a process with no service thread the
 * safe points at which it can be told to sample again. */
void sampler_listen(int signal);

/* Whether the rate takes a fast clock. */
bool sampler_rate_is_fast(uint32_t rate_hz);

/* Whether samples are being taken. */
bool sampler_is_on(void);

/* Forgets the parent's timers, in a forked child. */
void sampler_reset(void);

/* Starts or stops sampling the thread, as its state now asks. With its lock held. */
void sampler_update(struct live_thread *thread);

/* Counts the samples that the thread has missed since the last call. Takes its lock. */
void sampler_audit(struct live_thread *thread, bool is_ending);

/* The signal in use, or 0. */
int sampler_signal(void);

/* Whether the rate and the signal in use give threads fast clocks. */
bool sampler_has_fast_clocks(void);

/* Stops sampling, and waits until no clock is left. Returns false if nothing was being sampled. */
bool sampler_suspend(void);

/* Undoes that, on whichever signal is free by now. */
void sampler_resume(void);

/* Moves on if a raw system call has replaced the handler. */
void sampler_check_handler(void);
