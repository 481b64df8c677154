/* Replaces the waits of one cause by what the threads that ended them did meanwhile, and those
 * threads' waits likewise. This is the cascaded redistribution of wPerf (OSDI 2018). */
#pragma once

#include "tool/analysis/links/links.h"
#include "tool/analysis/why/cascade.h"

enum {
    FOLLOW_HOPS_MAX = 1000
};

static inline bool part_may_await_helper(const struct why_part *part)
{
    return part->instance->context != 0 &&
           (part->kind == WHY_OTHER || part->kind == WHY_PARKED || part->kind == WHY_IO);
}

/* Takes the parts of slow and of typical instances, with those of one instance together. Returns
 * false if there was too much to follow. */
bool follow_parts(const GPtrArray *parts, struct links *links, const struct intervals *intervals,
                  guint max_hops, struct cascade *cascade);
