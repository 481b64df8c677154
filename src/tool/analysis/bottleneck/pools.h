/* Groups the threads that do one job, and names such groups. */
#pragma once

#include "tool/analysis/bottleneck/wait_graph.h"

/* Returns, by thread index, the program's function in which each thread started, or NULL. */
const struct function **start_routines_find(const struct wait_graph *graph);

/* Returns, by thread index, the index of the first thread of its pool. Those of a pool run one
 * program, were created by the same calls, share a start routine and are named alike. */
guint *pools_find(const struct recording *recording, const struct function *const *routines);

/* "worker-* (4 threads)", or "compactor (4711)" with its id. Free it with g_free(). */
char *threads_label(const GPtrArray *threads, const struct function *const *routines);
