/* What markers add up to by name, and gauges and counters by track. */
#pragma once

#include "tool/analysis/histogram.h"
#include "tool/recording/model.h"

#include <glib.h>

struct marker_stats {
    char *name;
    uint64_t count;
    uint64_t unpaired_count;       /* starts without an end, and ends without a start */
    struct histogram intervals_ns; /* of those that have both */
};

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
    GPtrArray *names;  /* struct marker_stats; once ranked, most frequent first */
    GPtrArray *tracks; /* struct track_stats; once ranked, by name and then process */
    GHashTable *by_name;
    GHashTable *by_track;
};

struct marker_summary marker_summary_new(void);
void marker_summary_add(struct marker_summary *summary, const struct marker_event *marker);
void marker_summary_add_update(struct marker_summary *summary, const struct counter_event *update);
void marker_summary_rank(struct marker_summary *summary);
void marker_summary_clear(struct marker_summary *summary);
