/* Looks up, reads and subtracts snapshots of totals. */
#include "lib/api/totals_table.h"

#include "common/format/percentile.h"
#include "lib/core/catalogue.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

static const tacho_total NO_CALLS = {.name = ""};

tacho_totals *totals_table_new(size_t capacity)
{
    return calloc(1, sizeof(tacho_totals) + capacity * sizeof(tacho_total));
}

tacho_total *totals_table_append(tacho_totals *totals, const char *name)
{
    tacho_total *total = &totals->totals[totals->count++];
    total->name = strdup(name);
    return total->name != NULL ? total : NULL;
}

bool total_add_to_bucket(tacho_total *total, size_t bucket, uint64_t calls)
{
    if (bucket >= total->bucket_count) {
        size_t count = roundup(bucket + 1, HISTOGRAM_STEPS);
        uint64_t *buckets = reallocarray(total->buckets, count, sizeof *buckets);
        if (buckets == NULL)
            return false;
        memset(buckets + total->bucket_count, 0, (count - total->bucket_count) * sizeof *buckets);
        total->buckets = buckets;
        total->bucket_count = count;
    }
    total->buckets[bucket] += calls;
    total->histogram_calls += calls;
    return true;
}

void tacho_totals_free(tacho_totals *totals)
{
    for (size_t i = 0; i < tacho_totals_count(totals); i++) {
        free(totals->totals[i].name);
        free(totals->totals[i].buckets);
    }
    free(totals);
}

static bool append_difference(tacho_totals *totals, const tacho_total *later,
                              const tacho_total *earlier)
{
    tacho_total *total = totals_table_append(totals, later->name);
    if (total == NULL)
        return false;
    total->calls = later->calls - earlier->calls;
    total->ticks = later->ticks - MIN(earlier->ticks, later->ticks);
    total->max_ticks = later->max_ticks;
    total->is_max_bound =
        later->is_max_bound || (earlier->calls > 0 && later->max_ticks <= earlier->max_ticks);
    total->tick_seconds = later->tick_seconds;
    for (size_t i = 0; i < later->bucket_count; i++) {
        uint64_t before = i < earlier->bucket_count ? earlier->buckets[i] : 0;
        if (later->buckets[i] > before &&
            !total_add_to_bucket(total, i, later->buckets[i] - before))
            return false;
    }
    return true;
}

tacho_totals *tacho_totals_subtract(const tacho_totals *later, const tacho_totals *earlier)
{
    tacho_totals *totals = totals_table_new(tacho_totals_count(later));
    for (size_t i = 0; totals != NULL && i < tacho_totals_count(later); i++) {
        const tacho_total *after = &later->totals[i];
        const tacho_total *before = tacho_totals_find(earlier, after->name) ?: &NO_CALLS;
        if (after->calls > before->calls && !append_difference(totals, after, before)) {
            tacho_totals_free(totals);
            return NULL;
        }
    }
    return totals;
}

size_t tacho_totals_count(const tacho_totals *totals)
{
    return totals != NULL ? totals->count : 0;
}

const tacho_total *tacho_totals_at(const tacho_totals *totals, size_t index)
{
    return index < tacho_totals_count(totals) ? &totals->totals[index] : NULL;
}

static int compare_name(const void *name, const void *total)
{
    return strncmp(name, ((const tacho_total *)total)->name, CATALOGUE_MAX_TEXT_BYTES);
}

const tacho_total *tacho_totals_find(const tacho_totals *totals, const char *name)
{
    if (totals == NULL || name == NULL)
        return NULL;
    return bsearch(name, totals->totals, totals->count, sizeof(tacho_total), compare_name);
}

const char *tacho_total_name(const tacho_total *total)
{
    return (total ?: &NO_CALLS)->name;
}

uint64_t tacho_total_calls(const tacho_total *total)
{
    return (total ?: &NO_CALLS)->calls;
}

uint64_t tacho_total_ticks(const tacho_total *total)
{
    return (total ?: &NO_CALLS)->ticks;
}

double tacho_total_seconds(const tacho_total *total)
{
    return total != NULL ? (double)total->ticks * total->tick_seconds : 0;
}

double tacho_total_average_seconds(const tacho_total *total)
{
    return total != NULL ? tacho_total_seconds(total) / (double)total->calls : 0;
}

double tacho_total_max_seconds(const tacho_total *total)
{
    if (total == NULL)
        return 0;
    return total->is_max_bound ? NAN : (double)total->max_ticks * total->tick_seconds;
}

uint64_t tacho_total_histogram_calls(const tacho_total *total)
{
    return (total ?: &NO_CALLS)->histogram_calls;
}

double tacho_total_percentile_seconds(const tacho_total *total, double percent)
{
    if (tacho_total_histogram_calls(total) == 0 || !(percent >= 0 && percent <= 100))
        return NAN;
    size_t bucket = 0;
    for (uint64_t rank = percentile_rank(total->histogram_calls, percent);
         rank > total->buckets[bucket]; bucket++)
        rank -= total->buckets[bucket];
    uint64_t ticks = bucket_middle(bucket, HISTOGRAM_STEP_BITS);
    /* A snapshot can find a call in its bucket before it finds it in the maximum. */
    if (bucket_of(total->max_ticks, HISTOGRAM_STEP_BITS) == bucket)
        ticks = MIN(ticks, total->max_ticks);
    return (double)ticks * total->tick_seconds;
}
