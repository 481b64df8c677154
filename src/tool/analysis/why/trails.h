/* Says of single instances what took most of their time, and follows that to its root if it was a
 * wait. Nothing is compared, so a trail tells what happened and not what was unusual. */
#pragma once

#include "tool/analysis/why/chain.h"

struct why_trail {
    struct why_instance instance; /* the caller's; it needs no parts */

    bool is_known; /* a sample or a wait was recorded within it */
    struct why_place place;
    int64_t time_ns;
    struct why_example example;
    struct why_chain chain; /* `hops` is NULL if no link leads on */
};

/* Fills in an array of struct why_trail, in one pass. Their texts go into `texts`. */
bool trails_follow(struct recording *recording, GArray *trails, GStringChunk *texts,
                   GError **error);
void trail_clear(void *trail);
