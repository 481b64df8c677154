/* What is gathered for one finding on the way to its causes. */
#pragma once

#include "tool/analysis/why/why.h"

/* The figures behind a group's CPU time. All are totals. */
struct cpu_evidence {
    double sampled_ns; /* the samples' own weights */
    double room_ns;    /* the time that no wait claims */
    double certain_ns; /* between one sample and another of the same instance */
    double placed_ns;  /* given to the parts, which leaves out instances without a sample */
    double spare_ns;   /* the weight that their instances had no room for */
    uint64_t sampled_instances;
};

struct why_context {
    struct why_finding *finding;
    struct why_child *children; /* by name index; totals until they are ranked */
    struct correlation_book *correlations;
    double runnable_ns; /* of the threads that had slow instances, at any time */
    bool is_cut_short;  /* there was no room for some parts */
    struct cpu_evidence slow_cpu;
    struct cpu_evidence typical_cpu;
};

static inline struct why_instance *group_instance(const struct why_group *group, guint index)
{
    return &g_array_index(group->instances, struct why_instance, index);
}

static inline double typical_room_ns(const struct why_context *inquiry)
{
    return inquiry->typical_cpu.room_ns / MAX(inquiry->finding->typical.instances->len, 1);
}

/* What a part adds to its group's time. */
static inline double part_weight_ns(const struct why_part *part)
{
    return (double)(part->time_ns + part->proxy_ns);
}
