/* Replaces the waits of one cause by what the threads that ended them did meanwhile, and those
 * threads' waits likewise. This is the cascaded redistribution of wPerf (OSDI 2018). */
#pragma once

#include "tool/analysis/links/links.h"
#include "tool/analysis/why/cascade.h"

enum {
    FOLLOW_HOPS_MAX = 1000
};

/* Takes the parts of slow and of typical instances, with those of one instance together. Returns
 * false if there was too much to follow. */
bool follow_parts(const GPtrArray *parts, struct links *links, const struct intervals *intervals,
                  guint max_hops, struct cascade *cascade);
