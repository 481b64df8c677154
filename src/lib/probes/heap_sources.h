/* Finds out how the program's allocations can be observed: through jemalloc's hooks, through the
 * preload library's wrappers, or not at all.
 *
 * jemalloc has its own operator new, and mallocx and its kin, which never reach malloc. Wrappers
 * for those would make programs that test for such names believe in a jemalloc that is not
 * there. So it is asked to report its calls, at the price of its fast path.
 */
#pragma once

#include "common/settings/settings.h"

/* Under the profiler's lock. `may_allocate` is false in a child that may not call malloc. */
void heap_configure(const struct settings *settings, bool is_recording, bool may_allocate);
