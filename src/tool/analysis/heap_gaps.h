/* Finds the processes whose heap figures cannot be right, where they could not say so themselves.
 */
#pragma once

#include "tool/analysis/summary.h"

/* Names of processes. */
struct heap_gaps {
    GPtrArray *outside;       /* they had heap=on, but not Tacho's library */
    GPtrArray *own_allocator; /* one that Tacho does not sample maps memory */
    GPtrArray *mapping;       /* code without names maps most of their memory, as one would */
    GPtrArray *quiet;         /* they had heap=on, and next to nothing was seen */
};

/* Appends to the arrays. The summary has its heap. */
void heap_gaps_find(const struct summary *summary, const struct heap_gaps *gaps);
