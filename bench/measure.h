/* Times pieces of work in turn, round after round, so that the machine's noise hits all alike, and
 * reports each as a ratio to two bare clock reads. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

struct workload {
    const char *name;
    void (*run)(size_t times);
    double target_ratio; /* 0 for a peer, which has none */
};

/* Runs each workload on `thread_count` threads at once and prints a line for it. Returns whether
 * all met their targets. */
bool measure(const struct workload *workloads, size_t count, int thread_count);

/* Makes the rounds a tenth as long, for a peer that is slow to read back. */
void measure_shorten(void);

/* How many times, over all its threads, the last measure() ran each workload. */
size_t measure_repeats(void);

/* What two clock reads took in the last measure(). */
double measure_clocks_ns(void);

double measure_now_ns(void);

/* Sorts the values. */
double median_find(double *values, size_t count);

/* Starts the program again with the preload library, and returns once it has it. */
void measure_restart_preloaded(char **argv);
