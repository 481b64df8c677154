#include "recorder/totals.h"

#include "recorder/area.h"

/* Finds the site's total, adding a page if it must. A page that loses a race is wasted. */
static struct total *totals_page(struct totals_directory *directory, uint32_t site,
                                 enum pool_use use)
{
    struct total *total = totals_find(directory, site);
    if (total != NULL)
        return total;

    uint32_t none = 0;
    uint32_t page = pool_allocate(use, TOTALS_PER_PAGE * sizeof(struct total));
    /* Pairs with the acquire in totals_find(), and a reader's. */
    atomic_compare_exchange_strong(&directory->pages[site / TOTALS_PER_PAGE], &none, page);
    return totals_find(directory, site);
}

static void total_add_shared(struct total *total, uint64_t ticks)
{
    atomic_fetch_add_explicit(&total->calls, 1, memory_order_relaxed);
    atomic_fetch_add_explicit(&total->ticks, ticks, memory_order_relaxed);
    uint64_t max = atomic_load_explicit(&total->max_ticks, memory_order_relaxed);
    while (ticks > max && !atomic_compare_exchange_weak(&total->max_ticks, &max, ticks))
        ;
}

void totals_add(struct thread *thread, const struct lane *lane, uint32_t site, uint64_t ticks)
{
    struct total *total = NULL;
    if (lane != NULL && lane->kind == LANE_EVENTS)
        total = totals_page(&thread->slot->totals, site, POOL_THREAD_TOTALS);
    if (total != NULL) {
        thread->first_totals = totals_find(&thread->slot->totals, 0);
        total_add_own(total, ticks);
        return;
    }

    total = totals_page(&recorder.region->totals, site, POOL_SHARED_TOTALS);
    if (total != NULL)
        total_add_shared(total, ticks);
    else
        thread_count_loss(thread, LOSS_NO_TOTAL, 1);
}
