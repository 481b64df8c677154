#include "tool/report/html/timeline/counters.h"

#include "tool/analysis/order.h"
#include "tool/util/each.h"

#include <math.h>

enum {
    BYTES_PER_TRACK = 400, /* of the budget */
    BYTES_PER_POINT = 50,  /* likewise, outside the windows */
    FINEST_CELLS = 1 << 16,
};

struct point {
    int64_t time_ns;
    int64_t last_ns;
    double last;
    double low;
    double high;
};

struct counter_track {
    const struct site *site;
    GArray *points;
    int64_t end_ns; /* of the last period, if its levels are of periods; else 0 */
};

struct counters {
    struct plan *plan;
    GHashTable *tracks;     /* by process and site */
    GHashTable *by_process; /* arrays of the same; has every process with a lane */
    size_t loose_count;     /* points that were added since the last merge, or left by it */
    int64_t cell_ns;        /* 0 until the first merge */
    bool lacks_tracks;
};

static void track_free(void *track)
{
    g_array_unref(((struct counter_track *)track)->points);
    g_free(track);
}

struct counters *counters_new(struct plan *plan)
{
    struct counters counters = {
        plan, g_hash_table_new_full(packed_key_hash, NULL, NULL, track_free),
        .by_process = g_hash_table_new_full(NULL, NULL, NULL, (GDestroyNotify)g_ptr_array_unref)};
    for (guint i = 0; i + 1 < plan->lanes->len; i++) {
        const struct process *process = g_array_index(plan->lanes, struct lane, i).thread->process;
        g_hash_table_insert(counters.by_process, (void *)process, g_ptr_array_new());
    }
    return g_memdup2(&counters, sizeof counters);
}

void counters_free(struct counters *counters)
{
    g_hash_table_destroy(counters->by_process);
    g_hash_table_destroy(counters->tracks);
    g_free(counters);
}

static struct counter_track *track_for(struct counters *counters, const struct item *item)
{
    const struct process *process = item->thread->process;
    void *key = GSIZE_TO_POINTER((uint64_t)process->index << 32 | item->site->index);
    struct counter_track *track = g_hash_table_lookup(counters->tracks, key);
    GPtrArray *siblings = track ? NULL : g_hash_table_lookup(counters->by_process, process);
    if (!siblings)
        return track;
    if (g_hash_table_size(counters->tracks) >= counters->plan->budget_bytes / BYTES_PER_TRACK) {
        counters->lacks_tracks = true;
        return NULL;
    }
    track = g_new(struct counter_track, 1);
    *track = (struct counter_track){item->site, g_array_new(false, false, sizeof(struct point)), 0};
    g_hash_table_insert(counters->tracks, key, track);
    g_ptr_array_add(siblings, track);
    return track;
}

static int compare_points(const void *left, const void *right)
{
    const struct point *a = left;
    const struct point *b = right;
    return (a->time_ns > b->time_ns) - (a->time_ns < b->time_ns);
}

static bool is_in_window(const struct counters *counters, int64_t from_ns, int64_t to_ns)
{
    return spans_first(&counters->plan->windows, from_ns, to_ns) != NULL;
}

/* Returns how many points it leaves outside the windows. */
static size_t track_merge(const struct counters *counters, struct counter_track *track)
{
    g_array_sort(track->points, compare_points);
    struct point *points = (struct point *)track->points->data;
    guint kept = 0;
    size_t loose_count = 0;
    for (guint i = 0; i < track->points->len; i++) {
        struct point point = points[i];
        struct point *into = kept > 0 ? &points[kept - 1] : NULL;
        if (!into || into->time_ns / counters->cell_ns != point.time_ns / counters->cell_ns ||
            is_in_window(counters, into->time_ns, point.time_ns)) {
            points[kept++] = point;
            loose_count += !is_in_window(counters, point.time_ns, point.time_ns);
            continue;
        }
        into->low = MIN(into->low, point.low);
        into->high = MAX(into->high, point.high);
        into->last = point.last_ns >= into->last_ns ? point.last : into->last;
        into->last_ns = MAX(into->last_ns, point.last_ns);
    }
    g_array_set_size(track->points, kept);
    return loose_count;
}

static void merge_to(struct counters *counters, size_t most)
{
    int64_t to_ns = counters->plan->source->to_ns;
    counters->cell_ns =
        counters->cell_ns ?: (to_ns - counters->plan->source->from_ns) / FINEST_CELLS + 1;
    for (;; counters->cell_ns *= 2) {
        counters->loose_count = 0;
        TABLE_EACH(entry, counters->tracks)
            counters->loose_count += track_merge(counters, entry.value);
        if (counters->loose_count <= most || counters->cell_ns > to_ns)
            break;
    }
    counters->loose_count = MIN(counters->loose_count, most);
}

void counters_add(struct counters *counters, const struct item *item)
{
    struct counter_track *track = isfinite(item->level) ? track_for(counters, item) : NULL;
    if (!track)
        return;
    struct point point = {item->start_ns, item->start_ns, item->level, item->level, item->level};
    g_array_append_val(track->points, point);
    if (item->end_ns > item->start_ns)
        track->end_ns = MAX(track->end_ns, item->end_ns);
    if (counters->plan->shortest_ns[ITEM_LEVEL] == 0 ||
        is_in_window(counters, item->start_ns, item->start_ns))
        return;
    size_t most = counters->plan->budget_bytes / BYTES_PER_POINT;
    if (++counters->loose_count > most)
        merge_to(counters, most / 2);
}

/* Packing. */

struct unit {
    const char *name;
    double scale;
};

static struct unit unit_of(const struct site *site)
{
    switch (site->type->fields->format) {
    case TACHO_FORMAT_BYTES:
        return (struct unit){"bytes", 1};
    case TACHO_FORMAT_PERCENTAGE:
        return (struct unit){site->is_usage ? "cores" : "number", 1};
    case TACHO_FORMAT_SECONDS:
        return (struct unit){"ns", 1e9};
    case TACHO_FORMAT_DURATION:
    case TACHO_FORMAT_TIME:
    case TACHO_FORMAT_MILLISECONDS:
        return (struct unit){"ns", 1e6};
    case TACHO_FORMAT_MICROSECONDS:
        return (struct unit){"ns", 1e3};
    case TACHO_FORMAT_NANOSECONDS:
        return (struct unit){"ns", 1};
    default:
        return (struct unit){"number", 1};
    }
}

static void track_pack(const struct counter_track *track, int64_t end_ns, struct pack *pack)
{
    struct unit unit = unit_of(track->site);
    g_array_sort(track->points, compare_points);
    pack_uint(pack, COLUMN_SHAPE, pack_name(pack, track->site->name));
    pack_uint(pack, COLUMN_SHAPE, pack_text(pack, unit.name));
    pack_uint(pack, COLUMN_SHAPE, track->points->len);
    int64_t before_ns = 0;
    for (guint i = 0; i < track->points->len; i++) {
        const struct point *point = &g_array_index(track->points, struct point, i);
        pack_int(pack, COLUMN_STARTS, point->time_ns - before_ns);
        pack_uint(pack, COLUMN_COUNTS, point->low < point->high);
        pack_level(pack, point->last * unit.scale);
        if (point->low < point->high) {
            pack_level(pack, point->low * unit.scale);
            pack_level(pack, point->high * unit.scale);
        }
        before_ns = point->time_ns;
    }
    pack_int(pack, COLUMN_STARTS, MAX(track->end_ns ?: end_ns, before_ns) - before_ns);
}

static int compare_tracks(const void *left, const void *right)
{
    const struct site *a = (*(struct counter_track *const *)left)->site;
    const struct site *b = (*(struct counter_track *const *)right)->site;
    return order_descending(a->is_usage, b->is_usage) ?: order_ascending(a->index, b->index);
}

void counters_pack(struct counters *counters, const struct process *process, struct pack *pack)
{
    GPtrArray *tracks = g_hash_table_lookup(counters->by_process, process);
    g_ptr_array_sort(tracks, compare_tracks);
    pack_uint(pack, COLUMN_SHAPE, tracks->len);
    for (guint i = 0; i < tracks->len; i++) {
        if (counters->cell_ns > 0)
            track_merge(counters, tracks->pdata[i]);
        track_pack(tracks->pdata[i], MIN(process->end_ns, counters->plan->source->to_ns), pack);
    }
}

bool counters_are_merged(const struct counters *counters)
{
    return counters->cell_ns > 0;
}

bool counters_lack_tracks(const struct counters *counters)
{
    return counters->lacks_tracks;
}
