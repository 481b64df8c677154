/* Reads the counters of CPU time that a cgroup's quota or the hypervisor withheld. */
#pragma once

#include <glib.h>
#include <stdint.h>

struct outside;
struct outside_process;

/* Zeroed, it has read nothing. */
struct counters {
    GHashTable *quotas;  /* by the text of /proc/PID/cgroup */
    GArray *steal_ticks; /* uint64_t, by CPU */
    uint64_t steal_read_ns;
};

/* Call it in each round. It records a marker in every process for which a counter has risen. */
void counters_read(struct outside *outside, const GPtrArray *processes);
void counters_clear(struct counters *counters);

/* Takes the text of /proc/stat into `ticks`, and returns the most by which a CPU's count rose. */
uint64_t steal_advance(GArray *ticks, const char *stat);
