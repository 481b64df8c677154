/* Runs the program's periodic callbacks. They get a thread of their own, which is recorded like any
 * other: the service thread cannot see the program's descriptors, and must never wait for it. */
#pragma once

#include "common/settings/settings.h"

/* Under the profiler's lock, once the gate is set. Only a thread of the program's may start one. */
void periodic_configure(const struct settings *settings, bool must_leave, bool may_start_thread);

bool periodic_is_running(void);

/* Waits a while for a thread that was told to leave to be past its last system call. */
void periodic_await_leave(void);
