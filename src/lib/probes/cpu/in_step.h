/* Samples a thread whose loop is in step with the kernel's tick, which then always finds it at the
 * same place, or asleep.
 *
 * The wrappers of waits notice such a loop. Its thread is then sampled at steps of its exact CPU
 * time, by a timer on the monotonic clock. That timer could interrupt a sleep, so it runs only
 * between wrapped calls, and only in a thread that has been seen to sleep nowhere else.
 *
 * All of this is safe in a signal handler, and keeps errno.
 */
#pragma once

#include "lib/core/thread.h"

#include <signal.h>

/* This many rounds of a loop of whole milliseconds are whole ticks, at any of the kernel's rates
 * that it can be in step with. */
enum {
    IN_STEP_CHECK_WAITS = 20
};

/* For the wrappers, around a call that can sleep. The second is also called after every
 * IN_STEP_CHECK_WAITS waits, with `is_check`. It returns whether the thread needs these calls. */
void in_step_pause(void);
bool in_step_resume(bool is_check);

/* With the thread's lock held, as its sampling starts and ends. */
void in_step_reset(struct live_thread *thread);
void in_step_stop(struct live_thread *thread);

/* The rest is for the sampler's handler. */

static inline bool in_step_is_engaged(const struct live_thread *thread)
{
    return thread->sampling.in_step.is_engaged;
}

bool in_step_sent(const struct live_thread *thread, const siginfo_t *info);

/* Returns the weight of the sample to take now, or 0. */
uint64_t in_step_on_tick(struct live_thread *thread);
uint64_t in_step_on_timer(struct live_thread *thread, ucontext_t *context);
