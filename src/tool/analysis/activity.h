/* What a live process did between two refreshes, for `tacho top`. */
#pragma once

#include "tool/analysis/summary.h"

struct thread_activity {
    const struct thread *thread;
    double cpu_percent; /* of one core, by its samples */
    char *zones;        /* that it is inside */
};

struct zone_activity {
    struct zone_stats *stats; /* its records are those of the interval, or the newest of them */
    uint64_t calls;           /* exact, from the totals */
    uint64_t total_ns;
};

struct activity {
    const struct process *process;
    int64_t interval_ns;
    double cpu_percent;
    uint64_t lost_records; /* by the process, over its life */
    GArray *threads;       /* struct thread_activity, busiest first */
    GArray *functions;     /* struct function_weight */
    GArray *zones;         /* struct zone_activity, most time first */
    struct summary *summary;
};

/* The totals at the previous refresh. Zeroed, it stands for the start of the process. */
struct activity_baseline {
    int64_t time_ns;
    GHashTable *totals;
};

/* `recording` comes from a watch, and must outlive the result. Moves the baseline on. */
struct activity *activity_new(struct recording *recording, struct activity_baseline *baseline,
                              GError **error);
void activity_free(struct activity *activity);
void activity_baseline_clear(struct activity_baseline *baseline);
