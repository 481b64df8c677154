/* Turns an instance, and the chain behind its wait, into a spotlight. */
#pragma once

#include "tool/analysis/why/chain.h"
#include "tool/report/html/spotlights.h"

/* "request, 5.21 ms" over the instance, with no step yet. */
struct spotlight *spotlights_add_instance(GPtrArray *spotlights, const char *lead,
                                          const struct why_instance *instance);

/* A step for the example's own thread at `place`, and one for each hop. `chain` may be NULL. */
void spotlight_add_chain(struct spotlight *spotlight, const struct why_example *example,
                         const struct why_place *place, const struct why_chain *chain);

/* The keys `spot` and `steps`, which name each step's thread. */
void keys_of_spotlight(struct json *json, const struct spotlight *spotlight);
