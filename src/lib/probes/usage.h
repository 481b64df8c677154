/* Records CPU time, memory, faults and context switches at intervals. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

/* A period of 0 is none. Returns whether that is a change, which the service thread should see.
 * `is_alone`: the caller is the only thread, so the first reading can count from this moment. */
bool usage_configure(uint64_t period_ns, bool is_alone);

/* For the service thread: takes a reading if one is due, and returns the time until the next.
 * `directory` is /proc/self/task, or -1. */
uint64_t usage_serve(int directory);

/* For the service thread as it leaves, so that later readings leave its share out too. */
void usage_finish(void);

/* usage_serve() for one of the program's threads, at a safe point and under the profiler's lock. It
 * reads that thread and the process. Memory takes a descriptor for a moment, so it is read only if
 * no other thread could notice. */
uint64_t usage_serve_here(bool is_alone);
