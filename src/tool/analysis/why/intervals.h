/* What every thread did, in order of time: its waits, which never overlap, and its CPU samples.
 * The caller reads the recording once, and passes on what it sees. A fiber's time is its carrier's.
 */
#pragma once

#include "tool/analysis/spans.h"
#include "tool/analysis/why/finding.h"

struct interval {
    int64_t start_ns;
    int64_t end_ns;    /* a CPU sample is an instant */
    int64_t weight_ns; /* of a CPU sample */
    uint64_t context;
    const struct stack *stack; /* may be NULL, like the next */
    const char *call;
    enum why_kind kind;
    enum why_source source;
};

struct interval_range {
    const struct interval *first;
    const struct interval *end;
};

struct intervals;

/* Keeps what touches `windows`, which it borrows. Memory is bounded. */
struct intervals *intervals_new(const struct recording *recording, struct spans *windows,
                                GStringChunk *texts);
void intervals_free(struct intervals *intervals);

/* These take any event. */
void intervals_add_marker(struct intervals *intervals, const struct marker_event *marker);
void intervals_add_sample(struct intervals *intervals, const struct sample_event *sample);

/* Call once, after the last event. Returns false if there was no room for all. */
bool intervals_finish(struct intervals *intervals);

/* The threads that have any. */
const GPtrArray *intervals_threads(const struct intervals *intervals);

/* Those that overlap the time. */
struct interval_range intervals_waits(const struct intervals *intervals,
                                      const struct thread *thread, int64_t from_ns, int64_t to_ns);
struct interval_range intervals_cpu(const struct intervals *intervals, const struct thread *thread,
                                    int64_t from_ns, int64_t to_ns);

/* NOLINTBEGIN(bugprone-macro-parentheses): the argument is a name that is declared. */
#define INTERVALS_EACH(name, range)                                         \
    for (struct interval_range rest = range; rest.first; rest.first = NULL) \
        for (const struct interval *name = rest.first; name < rest.end; name++)
/* NOLINTEND(bugprone-macro-parentheses) */

static inline int64_t interval_overlap_ns(const struct interval *wait, int64_t from_ns,
                                          int64_t to_ns)
{
    return MAX(MIN(wait->end_ns, to_ns) - MAX(wait->start_ns, from_ns), 0);
}

static inline struct why_part interval_part(const struct interval *interval)
{
    return (struct why_part){.kind = interval->kind,
                             .source = interval->source,
                             .stack = interval->stack,
                             .zone = stack_child_zone(interval->stack, NULL),
                             .call = interval->call};
}

/* The time between two samples of the thread. */
int64_t thread_period_ns(const struct thread *thread);

/* The part that a marker of a wrapped call stands for, without its times. False for others. */
bool part_of_marker(const struct marker_event *marker, GStringChunk *texts, struct why_part *part);

/* Whether a call of WHY_IO, which may be NULL, can be waiting for work or for a reply. */
bool call_awaits_input(const char *call);
