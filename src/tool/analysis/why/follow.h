/* Replaces the waits of one cause by what the threads that ended them did meanwhile, and those
 * threads' waits likewise. This is the cascaded redistribution of wPerf (OSDI 2018). */
#pragma once

#include "tool/analysis/links/links.h"
#include "tool/analysis/why/chain.h"
#include "tool/analysis/why/intervals.h"

enum {
    FOLLOW_HOPS_MAX = 1000
};

struct following;

struct following *following_new(struct links *links, const struct intervals *intervals,
                                guint max_hops);
void following_free(struct following *following);

/* Takes a part of a slow or a typical instance. Those of one instance must come together. */
void following_add(struct following *following, const struct why_part *part);

/* Call once, after the last part. Returns false if there was too much to follow. */
bool following_finish(struct following *following, const struct why_cause *cause);

/* The share of the slow parts' time that leads anywhere. */
double following_linked_share(const struct following *following);

/* The thread that most of the slow parts' time was spent behind, and its share; or NULL. */
const struct thread *following_first_thread(const struct following *following, double *share);

/* Each call gives the chain to the next heaviest root. False if that has under `min_share`. */
bool following_take_chain(struct following *following, double min_share, struct why_chain *chain);
