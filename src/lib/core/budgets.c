#include "lib/core/budgets.h"

#include "common/format/record.h"
#include "lib/core/mount.h"

#include <sys/param.h>

static struct {
    _Atomic uint64_t ticks;
    _Atomic uint64_t length_ns;
} budgets[SITE_ID_LIMIT];

static _Atomic bool are_used;

int32_t budget_set(uint32_t site, uint64_t length_ns)
{
    uint64_t ticks = length_ns != 0 ? MAX(recorder_ticks_in(length_ns), 1) : 0;
    /* Pages that only ever hold zeroes stay untouched. */
    if (ticks != budget_ticks(site)) {
        atomic_store(&budgets[site].length_ns, length_ns);
        atomic_store(&budgets[site].ticks, ticks);
        atomic_store(&are_used, true);
    }
    int usual_bits = ticks != 0 ? 63 - __builtin_clzll(ticks) : SHORT_ZONE_TICK_BITS;
    return -(1 << MIN(usual_bits, SHORT_ZONE_TICK_BITS));
}

uint64_t budget_ticks(uint32_t site)
{
    return atomic_load_explicit(&budgets[site].ticks, memory_order_relaxed);
}

uint64_t budget_ns(uint32_t site)
{
    return atomic_load_explicit(&budgets[site].length_ns, memory_order_relaxed);
}

bool budgets_are_used(void)
{
    return atomic_load_explicit(&are_used, memory_order_relaxed);
}

bool budget_check(const struct live_thread *thread, uint32_t site, uint64_t end_ticks,
                  uint64_t duration_ticks)
{
    uint64_t ticks = budget_ticks(site);
    bool is_over = ticks != 0 && duration_ticks > ticks;
    if (is_over)
        recorder.hooks->over_budget(thread != NULL ? mount_id(thread) : 0, site,
                                    end_ticks - duration_ticks);
    return is_over;
}
