/* The CPU time that the kernel counts for some processes and their threads between two readings.
 *
 * Ids are those of a process's own PID namespace, as in a recording.
 */
#pragma once

#include "tool/capture/process_tree.h"

struct cpu_meter;

struct cpu_meter *cpu_meter_new(void);
void cpu_meter_free(struct cpu_meter *meter);
void cpu_meter_read(struct cpu_meter *meter, const struct process_tree *tree);

int64_t cpu_meter_interval_ns(const struct cpu_meter *meter);

struct cpu_use {
    uint64_t used_ns; /* in the interval */
    uint64_t age_ns;  /* of the process */
};

/* With a `tid` of 0, the whole process. NULL if it has ended, or if containers share its ids. */
const struct cpu_use *cpu_meter_find(const struct cpu_meter *meter, uint32_t pid, uint32_t tid);
