/* Picks a real instance that shows a cause as it usually is, for a reader to look at. */
#pragma once

#include "tool/analysis/why/chain.h"
#include "tool/analysis/why/intervals.h"

/* How far the instance's time at the cause is from the usual: 0 is best. */
double example_misfit(const struct why_instance *instance, const struct why_cause *cause);

/* The part itself, or for a CPU sample all of the cause's samples in that instance. */
struct why_example example_of_part(const struct why_part *part);

/* Call while the parts know their causes. */
void examples_choose(struct why_finding *finding);

/* Gives a chain that ends in a coincidence an instance during which its root was seen there, if
 * any was. */
void example_find_meanwhile(struct why_chain *chain, const struct why_finding *finding,
                            const struct why_cause *cause, const struct intervals *intervals);
