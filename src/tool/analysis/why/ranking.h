/* Orders the findings once their causes are known. */
#pragma once

#include "tool/analysis/why/finding.h"

/* Drops a lower tier that has no cause of its own, puts one first that matters more than the tier
 * above it, and puts idle threads last. A dropped finding lives on in `why->dropped`. */
void findings_rank(struct why *why);
