/* The first pass: counts the instances of each name, and keeps the slowest and a random choice. */
#pragma once

#include "tool/analysis/why/why.h"

struct population {
    const char *name;
    const struct site *site; /* the first that was seen */
    bool is_event_loop;
    uint64_t count;
    int64_t max_ns;
    GArray *slowest; /* struct why_instance, slowest first; with a context, only those in it */
    GArray *drawn;   /* struct why_instance, fastest first; none is open */
};

/* An array of struct population: one for each name that fits the question, and at least one. */
GPtrArray *census_take(struct recording *recording, const struct scope *scope,
                       const struct why_question *question, GStringChunk *texts, GError **error);
