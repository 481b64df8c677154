/* Tells a wait that makes instances slow from the long end of one that all instances have. */
#pragma once

#include "tool/analysis/why/tree.h"

/* Whether typical instances wait there too, or may without its having been seen. */
bool wait_is_usual(const struct why_finding *finding, enum why_kind kind, struct weight weight);

/* Call once the causes have their chains. Moves to the unexplained time any usual wait that has no
 * chain and is no worse than the preemptions that the instances suffered themselves, for whoever
 * they waited for was probably preempted too. */
void waits_dismiss_noise(struct why_finding *finding);

/* `instances` is how many slow ones have the wait. */
bool wait_stands_out(const struct why_finding *finding, enum why_kind kind, struct weight weight,
                     uint64_t instances);
