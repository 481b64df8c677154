/* The kernel's counts of what has been used so far. `directory` is /proc/self/task, or -1. */
#pragma once

#include "common/format/usage.h"
#include "lib/core/thread.h"

/* By enum usage_field. The period is CLOCK_MONOTONIC, and there is no load. */
struct counts {
    uint64_t of[USAGE_PROCESS_FIELDS];
};

/* Leaves out the calling thread, which is Tacho's. Memory is 0 if unknown. */
struct counts counts_of_process(int directory);

/* CPU times are in whole scheduler ticks. Returns false if the thread is gone. */
bool counts_of_thread(int directory, const struct live_thread *thread, struct counts *counts);
