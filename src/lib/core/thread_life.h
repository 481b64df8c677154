/* Records a thread's start and end, and prepares its slot. Called with the registry's lock held. */
#pragma once

#include "lib/core/thread.h"

/* `kernel_name` is NULL for the calling thread. */
void thread_begin(struct live_thread *thread, uint64_t id, pid_t tid, struct thread_origin origin,
                  const char *kernel_name);
void thread_start_recording(struct live_thread *thread);
/* For a new thread that the service thread has found before it attached itself. */
void thread_set_origin(struct live_thread *thread, struct thread_origin origin);
void thread_finish(struct live_thread *thread);
