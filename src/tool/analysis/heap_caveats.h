/* What to say about the heap's peaks and timelines, and about memory that they do not explain. */
#pragma once

#include "tool/analysis/heap.h"

/* Calls `add` with the kind and the text of each. */
void heap_caveats_find(const struct heap *heap,
                       void (*add)(void *state, const char *kind, const char *text), void *state);
