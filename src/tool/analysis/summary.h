/* What a report is made from, gathered in one pass over a recording. */
#pragma once

#include "tool/analysis/bottleneck/bottleneck.h"
#include "tool/analysis/call_tree.h"
#include "tool/analysis/hangs.h"
#include "tool/analysis/heap.h"
#include "tool/analysis/histogram.h"
#include "tool/analysis/last_moments.h"
#include "tool/analysis/marker_names.h"
#include "tool/analysis/timed_calls.h"
#include "tool/analysis/wall.h"
#include "tool/analysis/zones.h"
#include "tool/recording/model.h"

#include <glib.h>

/* Its figures leave out levels that are not numbers, and are NaN if that leaves none. */
struct track_stats {
    const struct process *process;
    const struct site *site;
    uint64_t updates;
    double min;
    double max;
    double last;
    int64_t last_ns;
};

struct marker_summary {
    struct marker_names *names;
    GPtrArray *tracks; /* struct track_stats; once ranked, by name and then process */
    GHashTable *by_track;
};

struct usage_stats {
    const struct process *process;
    const struct thread *thread;       /* NULL for the whole process */
    uint64_t of[USAGE_PROCESS_FIELDS]; /* sums, but the highest of each level */
    double peak_load;
};

/* Processes and then threads, each by CPU time. The array borrows from the table. */
GPtrArray *usage_summary_rank(GHashTable *usage);

/* The kinds of event to read. The figures of a kind that is left out stay empty. */
enum summary_parts {
    SUMMARY_CPU = 1 << 0,
    SUMMARY_WALL = 1 << 1, /* with SUMMARY_CPU */
    SUMMARY_ZONES = 1 << 2,
    SUMMARY_MARKERS = 1 << 3,
    SUMMARY_COUNTERS = 1 << 4,
    SUMMARY_LOCKS_AND_IO = 1 << 5,
    SUMMARY_HANGS = 1 << 6,
    SUMMARY_USAGE = 1 << 7,
    SUMMARY_HEAP = 1 << 8,           /* takes a pass of its own, if there are heap samples */
    SUMMARY_HOLDERS = 1 << 9,        /* with SUMMARY_LOCKS_AND_IO */
    SUMMARY_BOTTLENECK = 1 << 10,    /* with that and SUMMARY_WALL */
    SUMMARY_HEAP_TIMELINE = 1 << 11, /* with SUMMARY_HEAP */
};

struct thread_cpu {
    const struct thread *thread;
    uint64_t samples;
    uint64_t sampled_ns;
};

/* Everything in it is within the scope. With a lens, CPU time, waits, calls, markers and the heap
 * are what that shows. What is idle, the bottleneck, hangs and last moments are found without it.
 */
struct summary {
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
    struct wall *recorded_wall;    /* without the lens; the same object if there is none */
    struct links *links;           /* NULL without SUMMARY_HOLDERS or SUMMARY_BOTTLENECK */
    bool lacks_links;              /* there was no room for all */
    struct bottleneck *bottleneck; /* NULL without the latter */

    struct histogram_store histograms; /* of zones and markers */
    GArray *last_moments;              /* struct last_moment */
    GArray *zones;                     /* struct zone_stats, longest total first */
    struct marker_summary markers;
    struct timed_calls *timed_calls;
    struct hangs *hangs; /* NULL without SUMMARY_HANGS or SUMMARY_LOCKS_AND_IO; not scoped */
    struct heap *heap;   /* NULL without SUMMARY_HEAP */
    GHashTable *usage;   /* of struct usage_stats */
};

/* The summary borrows from the recording and from the scope's arrays. */
struct summary *summary_new(struct recording *recording, const struct scope *scope, unsigned parts,
                            GError **error);
void summary_free(struct summary *summary);

/* The CPU time of all samples in the scope, in focus or not. Only this compares with the next. */
uint64_t summary_sampled_cpu(const struct summary *summary);

/* The kernel's count of the scope's CPU time. False for a window, and for some threads among
 * fibers, of which it has no count. */
bool summary_kernel_cpu(const struct summary *summary, uint64_t *cpu_ns);
