/* Tells a wait that makes instances slow from the long end of one that all instances have. */
#pragma once

#include "tool/analysis/why/tree.h"

/* Whether typical instances wait there too, or may without its having been seen. */
bool wait_is_usual(const struct why_finding *finding, enum why_kind kind, struct weight weight);

/* `instances` is how many slow ones have the wait. */
bool wait_stands_out(const struct why_finding *finding, enum why_kind kind, struct weight weight,
                     uint64_t instances);
