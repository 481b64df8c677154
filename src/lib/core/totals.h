/* The writing side of common/format/totals.h. */
#pragma once

#include "lib/core/thread.h"

/* NULL if the directory has no page for the site yet. */
static inline struct total *totals_find(const struct totals_directory *directory, uint32_t site)
{
    /* Pairs with the release in link_follow(). */
    uint32_t page =
        atomic_load_explicit(&directory->pages[site / TOTALS_PER_PAGE], memory_order_acquire);
    return page == 0 ? NULL
                     : (struct total *)region_at(recorder.region, page) + site % TOTALS_PER_PAGE;
}

/* Adds to a counter that only the caller writes, so there is no need for a locked instruction. */
static inline void counter_add_own(_Atomic uint64_t *counter, uint64_t amount)
{
#if defined(__x86_64__) && !defined(__SANITIZE_THREAD__)
    /* Compilers make three instructions of the portable form. */
    __asm__("addq %1, %0" : "+m"(*(uint64_t *)counter) : "er"(amount));
#else
    uint64_t sum = atomic_load_explicit(counter, memory_order_relaxed) + amount;
    atomic_store_explicit(counter, sum, memory_order_relaxed);
#endif
}

/* For a total of the calling thread's slot, while it holds its event channel. */
static inline void total_add_own(struct total *total, uint64_t ticks)
{
    counter_add_own(&total->calls, 1);
    counter_add_own(&total->ticks, ticks);
    if (UNLIKELY(ticks > atomic_load_explicit(&total->max_ticks, memory_order_relaxed)))
        atomic_store_explicit(&total->max_ticks, ticks, memory_order_relaxed);
}

/* Counts one call, wherever there is room. `channel` is the one that the caller holds; it and
 * `thread` may be NULL. */
void totals_add(struct live_thread *thread, const struct channel *channel, uint32_t site,
                uint64_t ticks);
