/* Statistics of zones, by name.
 *
 * There are two sources. A process's totals count every call exactly, but know no threads, times or
 * percentiles, unless a site has a histogram. Records know those, but may be only some of the
 * calls.
 */
#pragma once

#include "tool/analysis/histogram.h"
#include "tool/analysis/scope.h"

struct zone_stats {
    const char *name;

    /* Of calls that ended: from the totals if they apply to the scope, or else from the records. */
    uint64_t calls;
    uint64_t total_ns;
    uint64_t max_ns;
    struct histogram recorded_ns;
    double recorded_squares; /* the sum of the squares of their nanoseconds */
    GArray *buckets; /* struct total_bucket from all its histograms, shortest first; or NULL */
    uint64_t histogram_calls;

    uint64_t open_count; /* calls that had not ended, which count nowhere else */
    uint64_t open_max_ns;
};

/* Returns an array of struct zone_stats, to be filled by zones_add() and then ranked. */
GArray *zones_new(const struct recording *recording);
void zones_use_store(GArray *zones, struct histogram_store *store);
void zones_add(GArray *zones, const struct zone_event *event);

/* Adds the totals, drops the names that were never used, and puts the longest total first. */
void zones_rank(GArray *zones, const struct recording *recording, const struct scope *scope);

/* Percentiles come from the records, unless the histograms have more of the calls. */
static inline bool zone_stats_uses_histogram(const struct zone_stats *zone)
{
    return zone->histogram_calls > zone->recorded_ns.count;
}

static inline uint64_t zone_stats_percentile_calls(const struct zone_stats *zone)
{
    return MAX(zone->histogram_calls, zone->recorded_ns.count);
}

/* 0 if there are no calls to take it from. */
uint64_t zone_stats_percentile(struct zone_stats *zone, double percent);

/* Whether it has percentiles that leave out some of its calls. */
static inline bool zone_stats_is_subset(const struct zone_stats *zone)
{
    uint64_t calls = zone_stats_percentile_calls(zone);
    return calls > 0 && calls < zone->calls;
}
