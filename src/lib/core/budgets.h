/* The time that each site's zones may take. The fast path knows nothing of budgets: a zone that
 * could be over one has an unusual bit, and so ends on the slow path. */
#pragma once

#include "lib/core/thread.h"

/* 0 is no budget. Returns the site's unusual bits: see struct site_rule. */
int32_t budget_set(uint32_t site, uint64_t budget_ns);

/* Both are 0 if the site has no budget. */
uint64_t budget_ticks(uint32_t site);
uint64_t budget_ns(uint32_t site);

/* Whether any site has had a budget. */
bool budgets_are_used(void);

/* For a zone that has just ended; returns whether it was over. `thread` may be NULL. */
bool budget_check(const struct live_thread *thread, uint32_t site, uint64_t end_ticks,
                  uint64_t duration_ticks);
