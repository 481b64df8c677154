/* Statistics of markers, by name. Names can be made at run time, so there may be any number. The
 * most frequent get a row, which is exact wherever they first occur, and the rest share one.
 */
#pragma once

#include "tool/analysis/histogram.h"
#include "tool/recording/model.h"

enum {
    MARKER_NAMES_MAX = 50000
};

struct marker_stats {
    const char *name;
    uint64_t folded_names; /* 0 but for "(other)", which has no percentiles */
    uint64_t count;
    uint64_t unpaired_count;       /* starts without an end, and ends without a start */
    struct histogram intervals_ns; /* of those that have both */
};

struct marker_names {
    GPtrArray *rows; /* struct marker_stats; once ranked, most frequent first */
    struct marker_stats other;
    uint64_t unended_count;

    struct histogram_store *store;
    guint rows_max;
    size_t name_bytes; /* of the rows */
    GHashTable *by_name;
    struct sorter *overflow; /* the markers of names that came too late for a row; may be NULL */
};

/* There are fewer rows than `rows_max` if their names are very long. */
struct marker_names *marker_names_new(struct histogram_store *store, guint rows_max);
void marker_names_free(struct marker_names *names);

void marker_names_add(struct marker_names *names, const struct marker_event *marker);
bool marker_names_rank(struct marker_names *names, GError **error);
