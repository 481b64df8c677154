/* What readings of usage add up to, for each process and each thread. */
#pragma once

#include "tool/recording/model.h"

#include <glib.h>

struct usage_stats {
    const struct process *process;
    const struct thread *thread;       /* NULL for the whole process */
    uint64_t of[USAGE_PROCESS_FIELDS]; /* sums, but the highest of each level */
    double peak_load;
};

/* Holds struct usage_stats. */
GHashTable *usage_summary_new(void);
void usage_summary_add(GHashTable *summary, const struct usage_event *reading);

/* Processes and then threads, each by CPU time. The array borrows from the summary. */
GPtrArray *usage_summary_rank(GHashTable *summary);
