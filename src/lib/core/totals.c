#include "lib/core/totals.h"

#include "common/format/percentile.h"
#include "lib/core/area.h"
#include "lib/core/catalogue.h"
#include "lib/core/sites.h"

/* What the link leads to, made if it must be, or NULL. Memory that loses a race is wasted. */
static void *link_follow(_Atomic uint32_t *link, enum pool_use use, uint32_t size_bytes)
{
    uint32_t offset = atomic_load_explicit(link, memory_order_acquire);
    if (UNLIKELY(offset == 0)) {
        uint32_t made = pool_allocate(use, size_bytes);
        /* Pairs with the acquire above, that in totals_find(), and a reader's. */
        if (atomic_compare_exchange_strong(link, &offset, made))
            offset = made;
    }
    return offset != 0 ? region_at(recorder.region, offset) : NULL;
}

static struct total *total_of(struct totals_directory *directory, uint32_t site, enum pool_use use)
{
    struct total *page =
        link_follow(&directory->pages[site / TOTALS_PER_PAGE], use, TOTALS_PER_PAGE * sizeof *page);
    return page != NULL ? &page[site % TOTALS_PER_PAGE] : NULL;
}

static struct total *shared_total_of(uint32_t site)
{
    return total_of(&recorder.region->totals, site, POOL_SHARED_TOTALS);
}

static void total_add_shared(struct total *total, uint64_t ticks)
{
    atomic_fetch_add_explicit(&total->calls, 1, memory_order_relaxed);
    atomic_fetch_add_explicit(&total->ticks, ticks, memory_order_relaxed);
    uint64_t max = atomic_load_explicit(&total->max_ticks, memory_order_relaxed);
    while (ticks > max && !atomic_compare_exchange_weak(&total->max_ticks, &max, ticks))
        ;
}

/* The count of calls of about this length, or NULL. `total` may be NULL. */
static _Atomic uint64_t *bucket_calls(struct total *total, uint64_t ticks, enum pool_use use)
{
    size_t bucket = bucket_of(ticks, HISTOGRAM_STEP_BITS);
    struct histogram_rows *histogram =
        total != NULL ? link_follow(&total->histogram, use, sizeof *histogram) : NULL;
    struct histogram_row *row =
        histogram != NULL
            ? link_follow(&histogram->rows[bucket / HISTOGRAM_STEPS], use, sizeof *row)
            : NULL;
    return row != NULL ? &row->calls[bucket % HISTOGRAM_STEPS] : NULL;
}

/* `total` is the one that the call was added to. */
static void histogram_add(struct total *total, bool is_own, uint32_t site, uint64_t ticks)
{
    _Atomic uint64_t *calls = is_own ? bucket_calls(total, ticks, POOL_THREAD_TOTALS) : NULL;
    if (calls != NULL) {
        counter_add_own(calls, 1);
        return;
    }
    calls = bucket_calls(shared_total_of(site), ticks, POOL_HISTOGRAMS);
    if (calls != NULL)
        atomic_fetch_add_explicit(calls, 1, memory_order_relaxed);
    else if (!atomic_exchange_explicit(&total->is_spoiled, true, memory_order_relaxed))
        catalogue_notice_no_room("Some histograms had no room and are left out");
}

void totals_add(struct live_thread *thread, const struct channel *channel, uint32_t site,
                uint64_t ticks)
{
    struct total *total = NULL;
    if (channel != NULL && channel->kind == CHANNEL_EVENTS)
        total = total_of(&thread->slot->totals, site, POOL_THREAD_TOTALS);
    bool is_own = total != NULL;
    if (is_own) {
        thread->first_totals = totals_find(&thread->slot->totals, 0);
        total_add_own(total, ticks);
    } else if ((total = shared_total_of(site)) != NULL) {
        total_add_shared(total, ticks);
    } else {
        thread_count_loss(thread, LOSS_NO_TOTAL, 1);
        return;
    }
    if (atomic_load_explicit(&site_rules[site].has_histogram, memory_order_relaxed))
        histogram_add(total, is_own, site, ticks);
}
