/* What live processes did between two refreshes, for `tacho top`. */
#pragma once

#include "tool/analysis/rankings.h"
#include "tool/analysis/summary.h"
#include "tool/capture/cpu_meter.h"

struct thread_activity {
    const struct thread *thread;
    double cpu_percent; /* of one core, by the kernel's count, or else by its samples */
    char *zones;        /* that it is inside */
    bool is_idle;
};

struct zone_activity {
    struct zone_stats *stats; /* its records are those of the interval, or the newest of them */
    uint64_t calls;           /* exact, from the totals */
    uint64_t total_ns;
};

struct activity {
    const struct process *process; /* the head, or another once that has ended */
    uint32_t process_count;        /* that run */
    int64_t age_ns;                /* of `process` */
    int64_t time_ns;
    bool knows_cpu;
    int64_t interval_ns;
    double cpu_percent;
    uint64_t lost_records; /* by the processes, over their lives */
    GArray *threads;       /* struct thread_activity, idle last and else busiest first */
    GArray *functions;     /* struct function_weight */
    GArray *own_functions; /* struct own_weight */
    GArray *zones;         /* struct zone_activity, most time first */
    struct summary *summary;
};

/* The totals at the previous refresh. Without any, it stands for the start. */
struct activity_baseline {
    uint32_t head_pid;
    int64_t time_ns;
    GHashTable *totals;
};

/* `recording` comes from a watch, and must outlive the result. Moves the baseline on. */
struct activity *activity_new(struct recording *recording, const struct cpu_meter *meter,
                              struct activity_baseline *baseline, GError **error);
void activity_free(struct activity *activity);
void activity_baseline_clear(struct activity_baseline *baseline);
