#include "common/region/totals_dump.h"

struct sum {
    struct total_entry entry;
    bool has_histogram;
    bool is_spoiled;
};

static uint64_t load(const _Atomic uint64_t *value)
{
    return atomic_load_explicit(value, memory_order_relaxed);
}

/* NULL if the link is empty or leads outside the pool. */
static const void *follow(const struct region_view *view, const _Atomic uint32_t *link,
                          size_t bytes)
{
    /* Pairs with the release that publishes a page, a histogram or a row. */
    uint32_t offset = atomic_load_explicit(link, memory_order_acquire);
    return offset ? view_at(view, &view->pool, offset, bytes) : NULL;
}

static const struct total *page_of(const struct region_view *view,
                                   const struct totals_directory *directory, size_t site)
{
    return follow(view, &directory->pages[site / TOTALS_PER_PAGE],
                  TOTALS_PER_PAGE * sizeof(struct total));
}

/* `sums` is an array of struct sum by site. */
static void add_totals(const struct region_view *view, const struct totals_directory *directory,
                       struct buffer *sums)
{
    for (size_t first = 0; first < SITE_ID_LIMIT; first += TOTALS_PER_PAGE) {
        const struct total *page = page_of(view, directory, first);
        if (!page || !buffer_pad_to(sums, (first + TOTALS_PER_PAGE) * sizeof(struct sum)))
            continue;
        for (size_t i = 0; i < TOTALS_PER_PAGE; i++) {
            struct sum *sum = (struct sum *)sums->data + first + i;
            uint64_t max_ticks = load(&page[i].max_ticks);
            sum->entry.site = first + i;
            sum->entry.calls += load(&page[i].calls);
            sum->entry.ticks += load(&page[i].ticks);
            if (max_ticks > sum->entry.max_ticks)
                sum->entry.max_ticks = max_ticks;
            sum->has_histogram |= atomic_load_explicit(&page[i].histogram, memory_order_relaxed);
            sum->is_spoiled |= atomic_load_explicit(&page[i].is_spoiled, memory_order_relaxed);
        }
    }
}

static void add_histogram(const struct region_view *view, const struct totals_directory *directory,
                          size_t site, uint64_t *buckets)
{
    const struct total *page = page_of(view, directory, site);
    const struct histogram_rows *histogram =
        page ? follow(view, &page[site % TOTALS_PER_PAGE].histogram, sizeof *histogram) : NULL;
    for (size_t i = 0; histogram && i < HISTOGRAM_ROWS; i++) {
        const struct histogram_row *row = follow(view, &histogram->rows[i], sizeof *row);
        for (size_t step = 0; row && step < HISTOGRAM_STEPS; step++)
            buckets[i * HISTOGRAM_STEPS + step] += load(&row->calls[step]);
    }
}

static void put_histogram(const struct region_view *view, size_t site, struct buffer *encoded)
{
    struct buffer sums = {0};
    if (!buffer_pad_to(&sums, HISTOGRAM_BUCKETS * sizeof(uint64_t))) {
        encoded->failed = true;
        return;
    }
    uint64_t *buckets = (uint64_t *)sums.data;
    add_histogram(view, &view->header->totals, site, buckets);
    struct slot_walk walk = slot_walk_begin(view);
    for (const struct slot *slot; (slot = slot_walk_next(&walk));)
        add_histogram(view, &slot->totals, site, buckets);

    for (size_t i = 0; i < HISTOGRAM_BUCKETS; i++) {
        if (buckets[i] > 0) {
            buffer_put_uint(encoded, i);
            buffer_put_uint(encoded, buckets[i]);
        }
    }
    buffer_free(&sums);
}

static void put_sum(const struct region_view *view, struct sum *sum, struct buffer *section)
{
    struct buffer histogram = {0};
    if (sum->has_histogram && !sum->is_spoiled)
        put_histogram(view, sum->entry.site, &histogram);
    sum->entry.histogram = cursor_make(histogram.data, histogram.size);
    total_entry_put(section, &sum->entry);
    section->failed |= histogram.failed;
    buffer_free(&histogram);
}

void state_dump_totals(const struct region_view *view, struct buffer *section)
{
    struct buffer sums = {0};
    add_totals(view, &view->header->totals, &sums);
    struct slot_walk walk = slot_walk_begin(view);
    for (const struct slot *slot; (slot = slot_walk_next(&walk));)
        add_totals(view, &slot->totals, &sums);

    for (size_t i = 0; i < sums.size / sizeof(struct sum); i++) {
        struct sum *sum = (struct sum *)sums.data + i;
        if (sum->entry.calls > 0)
            put_sum(view, sum, section);
    }
    section->failed |= sums.failed;
    buffer_free(&sums);
}

bool bucket_entry_get(struct cursor *histogram, struct bucket_entry *entry)
{
    if (!cursor_has_more(histogram))
        return false;
    entry->bucket = cursor_uint(histogram);
    entry->calls = cursor_uint(histogram);
    histogram->failed |= entry->bucket >= HISTOGRAM_BUCKETS;
    return !histogram->failed;
}
