/* Finds out how the program's allocations can be observed: through jemalloc's hooks, through the
 * preload library's wrappers, by rebinding an allocator's entry points, or not at all.
 *
 * jemalloc has its own operator new, and mallocx and its kin, which never reach malloc. Wrappers
 * for those would make programs that test for such names believe in a jemalloc that is not
 * there. So it is asked to report its calls, at the price of its fast path.
 */
#pragma once

#include "common/settings/settings.h"

/* Under the profiler's lock. `may_allocate` is false in a child that may not call malloc. */
void heap_configure(const struct settings *settings, bool is_recording, bool may_allocate);

/* Whether only the wrappers of malloc count so far, for want of a heap_configure() that may
 * allocate. Safe in a signal handler. */
bool heap_awaits_allocation(void);

/* Under the profiler's lock, while that is so. If it still may not, it leaves a notice. */
void heap_connect_late(bool may_allocate);

/* In the preload library: the malloc that its wrapper calls. */
__attribute__((visibility("default"))) void *tacho_next_malloc_(void);
