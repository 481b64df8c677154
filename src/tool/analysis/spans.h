/* Finds the stretches of time on one track that overlap another. They may nest and overlap. */
#pragma once

#include <glib.h>
#include <stdbool.h>
#include <stdint.h>

struct span {
    int64_t start_ns;
    int64_t end_ns;
    void *item;
    void *owner;
    int longer; /* the nearest before it that ends later, or -1 */
};

/* Zeroed, it is empty. */
struct spans {
    GArray *all;
    /* No span touches the time between these. Most searches end here, as they come in order. */
    int64_t gap_from_ns;
    int64_t gap_to_ns;
    bool is_sorted;
};

void spans_add(struct spans *spans, struct span span);
void spans_clear(struct spans *spans);

const struct span *spans_search(struct spans *spans, int64_t from_ns, int64_t to_ns);

static inline bool spans_may_touch(const struct spans *spans, int64_t from_ns, int64_t to_ns)
{
    return spans->all && (from_ns <= spans->gap_from_ns || to_ns >= spans->gap_to_ns);
}

/* The one that starts last, or NULL. Ends that touch count. */
static inline const struct span *spans_first(struct spans *spans, int64_t from_ns, int64_t to_ns)
{
    return spans_may_touch(spans, from_ns, to_ns) ? spans_search(spans, from_ns, to_ns) : NULL;
}

const struct span *spans_next(const struct spans *spans, const struct span *span, int64_t from_ns);

#define SPANS_EACH(span, spans, from_ns, to_ns)                                \
    for (const struct span *(span) = spans_first(spans, from_ns, to_ns); span; \
         (span) = spans_next(spans, span, from_ns))

/* Where stretches overlap, the one of the lowest rank has the time. */

enum {
    CLAIM_RANKS = 8
};

struct claim {
    int64_t start_ns;
    int64_t end_ns;
    const void *item;
    int rank;
};

/* Sorts `claims`, and returns the parts of them that stand, in order of time. */
GArray *claims_settle(GArray *claims);
