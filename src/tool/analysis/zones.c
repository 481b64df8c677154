/* Gathers zone statistics. Until they are ranked, the array is indexed by the sites' name_index. */
#include "tool/analysis/zones.h"

#include "common/format/percentile.h"
#include "tool/analysis/order.h"

#include <string.h>

static struct zone_stats *stats_of(GArray *zones, const struct site *site)
{
    return &g_array_index(zones, struct zone_stats, site->name_index);
}

static void clear_stats(void *element)
{
    struct zone_stats *zone = element;
    histogram_clear(&zone->recorded_ns);
    g_clear_pointer(&zone->buckets, g_array_unref);
}

GArray *zones_new(const struct recording *recording)
{
    GArray *zones = g_array_new(false, true, sizeof(struct zone_stats));
    g_array_set_clear_func(zones, clear_stats);
    g_array_set_size(zones, recording->sites->len);
    for (guint i = 0; i < recording->sites->len; i++) {
        const struct site *site = recording->sites->pdata[i];
        stats_of(zones, site)->name = site->name;
    }
    return zones;
}

void zones_use_store(GArray *zones, struct histogram_store *store)
{
    for (guint i = 0; i < zones->len; i++)
        g_array_index(zones, struct zone_stats, i).recorded_ns.store = store;
}

void zones_add(GArray *zones, const struct zone_event *event)
{
    struct zone_stats *zone = stats_of(zones, event->site);
    uint64_t duration_ns = (uint64_t)MAX(event->duration_ns, 0);
    if (event->is_open) {
        zone->open_count++;
        zone->open_max_ns = MAX(zone->open_max_ns, duration_ns);
    } else {
        histogram_add(&zone->recorded_ns, duration_ns);
        zone->recorded_squares += (double)duration_ns * (double)duration_ns;
    }
}

static void add_histogram(struct zone_stats *zone, const struct site_total *total)
{
    if (!zone->buckets)
        zone->buckets = g_array_new(false, false, sizeof(struct total_bucket));
    g_array_append_vals(zone->buckets, total->buckets, total->bucket_count);
    for (uint32_t i = 0; i < total->bucket_count; i++)
        zone->histogram_calls += total->buckets[i].calls;
}

static void add_totals(GArray *zones, const struct recording *recording, const struct scope *scope)
{
    for (guint i = 0; i < recording->totals->len; i++) {
        const struct site_total *total = recording->totals->pdata[i];
        if (total->site->kind == SITE_MARKER || !scope_has_process(scope, total->process))
            continue;
        struct zone_stats *zone = stats_of(zones, total->site);
        zone->calls += total->calls;
        zone->total_ns += total->total_ns;
        zone->max_ns = MAX(zone->max_ns, total->max_ns);
        if (total->bucket_count > 0)
            add_histogram(zone, total);
    }
}

/* Records know of more calls where totals do not apply, had no room, or were cut off the file. */
static void add_records(struct zone_stats *zone)
{
    if (zone->recorded_ns.count > zone->calls) {
        zone->calls = zone->recorded_ns.count;
        zone->total_ns = zone->recorded_ns.sum;
    }
    zone->max_ns = MAX(zone->max_ns, zone->recorded_ns.max);
}

static int compare_stats(const void *left, const void *right)
{
    const struct zone_stats *a = left;
    const struct zone_stats *b = right;
    return order_descending(a->total_ns, b->total_ns) ?: strcmp(a->name, b->name);
}

static int compare_buckets(const void *left, const void *right)
{
    return order_ascending(((const struct total_bucket *)left)->duration_ns,
                           ((const struct total_bucket *)right)->duration_ns);
}

void zones_rank(GArray *zones, const struct recording *recording, const struct scope *scope)
{
    if (scope_is_whole_processes(scope))
        add_totals(zones, recording, scope);
    for (guint i = zones->len; i-- > 0;) {
        struct zone_stats *zone = &g_array_index(zones, struct zone_stats, i);
        add_records(zone);
        if (zone->buckets)
            g_array_sort(zone->buckets, compare_buckets);
        if (zone->calls == 0 && zone->open_count == 0)
            g_array_remove_index_fast(zones, i);
    }
    g_array_sort(zones, compare_stats);
}

uint64_t zone_stats_percentile(struct zone_stats *zone, double percent)
{
    if (!zone_stats_uses_histogram(zone))
        return histogram_percentile(&zone->recorded_ns, percent);
    const struct total_bucket *bucket = (const struct total_bucket *)zone->buckets->data;
    const struct total_bucket *last = bucket + zone->buckets->len - 1;
    for (uint64_t rank = percentile_rank(zone->histogram_calls, percent);
         bucket < last && rank > bucket->calls; bucket++)
        rank -= bucket->calls;
    return MIN(bucket->duration_ns, zone->max_ns);
}
