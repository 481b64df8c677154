/* Finds out how the program's malloc can be heard: through jemalloc's hooks, through the preload
 * library's wrappers, or not at all. */
#pragma once

#include <stdbool.h>

/* Under the profiler's lock, while heap_rules samples. Installs the hooks at the first call, leaves
 * a notice of what cannot be heard, and returns whether the wrappers are to count. */
bool heap_sources_connect(bool may_allocate);
