/* Tells a tick that was spent in a page fault from one that was spent computing. */
#pragma once

#include "lib/core/thread.h"

#include <ucontext.h>

/* For the handler, at every signal of the calling thread's tick timer. Always false on arm64. */
bool tick_was_in_fault(struct live_thread *thread, const ucontext_t *context);
