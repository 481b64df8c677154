/* The writing side of format/totals.h. */
#pragma once

#include "recorder/thread.h"

/* NULL if the directory has no page for the site yet. */
static inline struct total *totals_find(const struct totals_directory *directory, uint32_t site)
{
    /* Pairs with the release in totals_page(). */
    uint32_t page =
        atomic_load_explicit(&directory->pages[site / TOTALS_PER_PAGE], memory_order_acquire);
    return page == 0 ? NULL
                     : (struct total *)region_at(recorder.region, page) + site % TOTALS_PER_PAGE;
}

/* For a total of the calling thread's slot, while it holds its event lane. With one writer there is
 * no need for a locked instruction. */
static inline void total_add_own(struct total *total, uint64_t ticks)
{
    uint64_t calls = atomic_load_explicit(&total->calls, memory_order_relaxed);
    uint64_t sum = atomic_load_explicit(&total->ticks, memory_order_relaxed);
    atomic_store_explicit(&total->calls, calls + 1, memory_order_relaxed);
    atomic_store_explicit(&total->ticks, sum + ticks, memory_order_relaxed);
    if (UNLIKELY(ticks > atomic_load_explicit(&total->max_ticks, memory_order_relaxed)))
        atomic_store_explicit(&total->max_ticks, ticks, memory_order_relaxed);
}

/* Counts one call, wherever there is room. `lane` is the one that the caller holds; it and `thread`
 * may be NULL. */
void totals_add(struct thread *thread, const struct lane *lane, uint32_t site, uint64_t ticks);
