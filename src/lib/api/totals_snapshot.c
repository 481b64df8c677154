/* Takes a snapshot of totals by reading the region as the command would, without any lock. */
#include "common/region/totals_dump.h"
#include "lib/api/totals_table.h"
#include "lib/core/catalogue.h"
#include "lib/core/registry.h"

#include <errno.h>
#include <stdlib.h>
#include <sys/param.h>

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
