/* What a report is made from, gathered in one pass over a recording. */
#pragma once

#include "analysis/call_tree.h"
#include "analysis/hangs.h"
#include "analysis/heap.h"
#include "analysis/last_moments.h"
#include "analysis/markers.h"
#include "analysis/timed_calls.h"
#include "analysis/usage.h"
#include "analysis/wall.h"
#include "analysis/zones.h"

/* The kinds of event to read. The figures of a kind that is left out stay empty. */
enum survey_parts {
    SURVEY_CPU = 1 << 0,
    SURVEY_WALL = 1 << 7, /* with SURVEY_CPU */
    SURVEY_ZONES = 1 << 1,
    SURVEY_MARKERS = 1 << 2,
    SURVEY_COUNTERS = 1 << 3,
    SURVEY_LOCKS_AND_IO = 1 << 4,
    SURVEY_HANGS = 1 << 5,
    SURVEY_USAGE = 1 << 10,
    SURVEY_HEAP = 1 << 11, /* takes a pass of its own, if there are heap samples */
};

struct thread_cpu {
    const struct thread *thread;
    uint64_t samples;
    uint64_t sampled_ns;
};

/* Everything in it is within the scope. */
struct survey {
    const struct recording *recording;
    struct scope scope;
    unsigned parts;

    GPtrArray *processes; /* in the recording's order */
    GPtrArray *losses; /* most records first; loss is not timed, so a window does not narrow it */

    struct profile *cpu; /* in nanoseconds */
    struct call_tree *cpu_tree;
    uint64_t samples;
    uint64_t unwound_samples; /* whose stack reaches its root */
    double squared_weights;
    GArray *threads; /* struct thread_cpu, busiest first */

    struct wall *wall;

    GArray *last_moments; /* struct last_moment */
    GArray *zones;        /* struct zone_stats, longest total first */
    struct marker_summary markers;
    struct timed_calls *timed_calls;
    struct hangs *hangs; /* NULL without SURVEY_HANGS or SURVEY_LOCKS_AND_IO; not scoped */
    struct heap *heap;   /* NULL without SURVEY_HEAP */
    GHashTable *usage;   /* see analysis/usage.h */
};

/* The survey borrows from the recording and from the scope's arrays. */
struct survey *survey_new(struct recording *recording, const struct scope *scope, unsigned parts,
                          GError **error);
void survey_free(struct survey *survey);

/* The kernel's count of the scope's CPU time. False for a window, and for some threads among
 * fibers, of which it has no count. */
bool survey_kernel_cpu(const struct survey *survey, uint64_t *cpu_ns);
