/* tacho/totals.h: tables of per-site totals, how they are read from the region and subtracted,
 * and sites named at run time. The tables allocate, so they are not for signal handlers. */
#include "common/format/totals.h"
#include "common/format/percentile.h"
#include "common/region/state_dump.h"
#include "lib/core/catalogue.h"
#include "lib/core/registry.h"
#include "lib/core/sites.h"
#include "lib/core/sparse.h"

#include <tacho/totals.h>

#include <errno.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

struct tacho_total {
    char *name;
    uint64_t calls;
    uint64_t ticks;
    uint64_t max_ticks;
    bool is_max_bound; /* in a difference: no call was longer, but perhaps none was as long */
    double tick_seconds;
    uint64_t histogram_calls;
    size_t bucket_count; /* the buckets after these are empty */
    uint64_t *buckets;
};

struct tacho_totals {
    size_t count;
    struct tacho_total totals[]; /* sorted by name; each has calls */
};

static const tacho_total NO_CALLS = {.name = ""};

/* Each returns NULL or false if there is no memory. */
static tacho_totals *totals_table_new(size_t capacity)
{
    return calloc(1, sizeof(tacho_totals) + capacity * sizeof(tacho_total));
}

static tacho_total *totals_table_append(tacho_totals *totals, const char *name)
{
    tacho_total *total = &totals->totals[totals->count++];
    total->name = strdup(name);
    return total->name != NULL ? total : NULL;
}

static bool total_add_to_bucket(tacho_total *total, size_t bucket, uint64_t calls)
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

/* Takes a snapshot of totals by reading the region as the command would, without any lock. */

enum {
    CALIBRATION_MIN_NS = 2000000 /* measures the tick to about 1 part in 100,000 */
};

struct named_entry {
    struct total_entry entry;
    const char *name;
};

struct named_entries {
    struct named_entry *entries; /* by site id, until they are named */
    size_t count;
};

/* Measured once: if it changed between snapshots, seconds could run backwards. */
static double tick_seconds(void)
{
    static _Atomic uint64_t known_ticks;
    const uint64_t span_s = 1000;
    if (atomic_load(&known_ticks) == 0) {
        uint64_t ready_ns = recorder.region->identity.started.monotonic_ns + CALIBRATION_MIN_NS;
        for (uint64_t now_ns; (now_ns = clock_ns(CLOCK_MONOTONIC)) < ready_ns;)
            nanosleep(&(struct timespec){.tv_nsec = (long)(ready_ns - now_ns)}, NULL);
        atomic_compare_exchange_strong(&known_ticks, &(uint64_t){0},
                                       recorder_ticks_in(span_s * 1000000000));
    }
    return (double)span_s / (double)atomic_load(&known_ticks);
}

static int compare_sites(const void *id, const void *element)
{
    uint64_t site = ((const struct named_entry *)element)->entry.site;
    return (*(const uint32_t *)id > site) - (*(const uint32_t *)id < site);
}

static int compare_names(const void *left, const void *right)
{
    return strcmp(((const struct named_entry *)left)->name,
                  ((const struct named_entry *)right)->name);
}

static void entry_take_name(void *state, uint32_t id, const void *content)
{
    const struct named_entries *list = state;
    const struct site_entry *site = content;
    struct named_entry *found =
        bsearch(&id, list->entries, list->count, sizeof *found, compare_sites);
    if (found != NULL && (site->kind == SITE_ZONE || site->kind == SITE_TOTAL))
        found->name = (const char *)(site + 1);
}

static bool append_entry(tacho_totals *totals, struct named_entry *named)
{
    tacho_total *total = totals->count > 0 ? &totals->totals[totals->count - 1] : NULL;
    if (total == NULL || strcmp(total->name, named->name) != 0)
        total = totals_table_append(totals, named->name);
    if (total == NULL)
        return false;
    total->calls += named->entry.calls;
    total->ticks += named->entry.ticks;
    total->max_ticks = MAX(total->max_ticks, named->entry.max_ticks);
    total->tick_seconds = tick_seconds();
    for (struct bucket_entry bucket; bucket_entry_get(&named->entry.histogram, &bucket);) {
        if (!total_add_to_bucket(total, bucket.bucket, bucket.calls))
            return false;
    }
    return true;
}

static tacho_totals *totals_by_name(struct named_entries list)
{
    if (list.count == 0)
        return totals_table_new(0);
    catalogue_visit(CATALOGUE_SITE, entry_take_name, &list);
    size_t count = 0;
    for (size_t i = 0; i < list.count; i++) {
        if (list.entries[i].name != NULL)
            list.entries[count++] = list.entries[i];
    }
    qsort(list.entries, count, sizeof *list.entries, compare_names);

    tacho_totals *totals = totals_table_new(count);
    for (size_t i = 0; totals != NULL && i < count; i++) {
        if (!append_entry(totals, &list.entries[i])) {
            tacho_totals_free(totals);
            return NULL;
        }
    }
    return totals;
}

tacho_totals *tacho_totals_snapshot(void)
{
    int saved_errno = errno;
    struct buffer section = {0};
    struct region_view view;
    if (registry_is_current() && view_init(&view, recorder.region, recorder.region->size_bytes))
        state_dump_totals(&view, &section);

    struct buffer entries = {0};
    struct cursor cursor = cursor_make(section.data, section.size);
    for (struct named_entry named = {0}; total_entry_get(&cursor, &named.entry);)
        buffer_put(&entries, &named, sizeof named);
    struct named_entries list = {(struct named_entry *)entries.data,
                                 entries.size / sizeof(struct named_entry)};
    tacho_totals *totals = section.failed || entries.failed ? NULL : totals_by_name(list);

    buffer_free(&entries);
    buffer_free(&section);
    errno = saved_errno;
    return totals;
}

/* Sites for names that are made at run time. The catalogue's index is the table of names. */

/* By id. A site that has its id is never read any further, so the rest stays zero. */
static tacho_site_ named_sites[SITE_ID_LIMIT] SPARSE;

/* Its id belongs to no site, so it is disabled. */
static tacho_site_ no_site = {.id = SITE_ID_NONE};

tacho_site_ *tacho_total_site_(const char *name)
{
    struct live_thread *thread = thread_current();
    if (!registry_is_current())
        return &no_site;

    tacho_site_ site = {.size = sizeof site, .kind = TACHO_SITE_TOTAL_, .name = name ?: "(null)"};
    uint32_t id = site_admit(&site, thread);
    if (id == 0)
        return &no_site;
    /* Pairs with the acquire in site_id(). */
    if (site_id(&named_sites[id]) == 0)
        __atomic_store_n(&named_sites[id].id, id, __ATOMIC_RELEASE);
    return &named_sites[id];
}
