/* The off-CPU sampler. It polls threads from the service thread. No thread is signalled. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

/* 0 stops it. The service thread acts on a change when it is next woken. Returns whether this was
 * one. */
bool offcpu_configure(uint32_t rate_hz);

/* The rest is for the service thread. `directory` is /proc/self/task, or -1. */

/* Polls threads if that is due. Returns how long until it is again, or UINT64_MAX if it is off. */
uint64_t offcpu_serve(int directory);

/* Records the waits that are going on, before the service thread leaves. */
void offcpu_finish(void);

/* Around each of the service thread's sleeps, which tell of a stop of the process. */
void offcpu_before_sleep(void);
void offcpu_after_sleep(uint64_t timeout_ns);
