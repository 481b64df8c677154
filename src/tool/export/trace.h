/* A recording as slices on tracks, which is what Perfetto's and Chrome's formats both hold.
 *
 * The slices of one track nest. Zones do so by nature and lie on their thread's track; whatever can
 * overlap is spread over lanes beside it. No time is negative.
 */
#pragma once

#include "tool/analysis/scope.h"

enum track_kind {
    TRACK_PROCESS,
    TRACK_THREAD, /* or fiber */
    TRACK_LANE,
    TRACK_COUNTER,
};

/* Viewers go by pid and tid, so these are unique: see trace.c. */
struct track {
    uint32_t id; /* from 1 */
    enum track_kind kind;
    char *name;
    const struct track *parent; /* NULL for a process */
    uint32_t pid;
    uint32_t tid;  /* of a thread or lane */
    bool is_bytes; /* of a counter */
};

struct argument {
    const char *key;    /* unique in its slice */
    struct value value; /* never null */
};

struct slice {
    const struct track *track;
    const char *name;
    const struct site *site; /* NULL for Tacho's own, which have TRACE_OWN_CATEGORY */
    int64_t start_ns;
    int64_t duration_ns;
    bool is_instant;
    bool is_open_zone; /* these come after all other zones, outermost first */
    uint64_t flow;     /* 0 for none; unique across processes */
    bool ends_flow;
    const struct argument *arguments;
    size_t argument_count;
};

#define TRACE_OWN_CATEGORY "Tacho"

/* A track is announced before its first use and after its parent, and lives as long as the trace.
 */
struct trace_sink {
    void *state;
    void (*track)(void *state, const struct track *track);
    void (*slice)(void *state, const struct slice *slice);
    void (*counter)(void *state, const struct track *track, int64_t time_ns, double value);
    /* Once for each sampling period of CPU time. The stack has more than zones. */
    void (*sample)(void *state, const struct track *track, int64_t time_ns,
                   const struct stack *stack);
};

struct trace *trace_new(struct recording *recording, const struct scope *scope,
                        const struct trace_sink *sink);
void trace_free(struct trace *trace);

/* The first gives the sink all slices and counters, and the second its samples. */
bool trace_read_events(struct trace *trace, GError **error);
bool trace_read_samples(struct trace *trace, GError **error);
