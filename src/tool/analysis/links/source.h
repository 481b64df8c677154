/* A source finds links of some kinds in one pass over a recording, whose events come in no order.
 */
#pragma once

#include "tool/analysis/links/link.h"
#include "tool/analysis/spans.h"

enum {
    LINK_RECORDS_MAX = 250000 /* that one source keeps */
};

/* What all sources share. */
struct link_search {
    const struct recording *recording;
    struct spans *windows; /* only waits that touch these matter; NULL for all */
    GStringChunk *texts;   /* for the text of links */
    GArray *found;         /* struct link */
    bool is_cut_short;     /* a source had no room for some records */
};

static inline bool link_search_wants(struct link_search *search, int64_t from_ns, int64_t to_ns)
{
    return !search->windows || spans_first(search->windows, from_ns, to_ns);
}

struct link_source {
    void *(*begin)(struct link_search *search);
    void (*marker)(void *state, const struct marker_event *marker); /* both may be NULL */
    void (*sample)(void *state, const struct sample_event *sample);
    void (*finish)(void *state); /* adds to `found`, and frees the state */
};
