/* Records CPU time, memory, faults and context switches at intervals. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

/* A period of 0 is none. Returns whether that is a change, which the service thread should see. */
bool usage_configure(uint64_t period_ns);

/* For the service thread: takes a reading if one is due, and returns the time until the next.
 * `directory` is /proc/self/task, or -1. */
uint64_t usage_serve(int directory);
