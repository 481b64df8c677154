#include "tool/analysis/markers.h"

#include "tool/analysis/order.h"

#include <math.h>
#include <string.h>

static void stats_free(void *data)
{
    struct marker_stats *stats = data;
    histogram_clear(&stats->intervals_ns);
    g_free(stats->name);
    g_free(stats);
}

struct marker_summary marker_summary_new(void)
{
    return (struct marker_summary){
        .names = g_ptr_array_new_with_free_func(stats_free),
        .tracks = g_ptr_array_new_with_free_func(g_free),
        .by_name = g_hash_table_new(g_str_hash, g_str_equal),
        .by_track = g_hash_table_new(NULL, NULL),
    };
}

void marker_summary_clear(struct marker_summary *summary)
{
    g_hash_table_destroy(summary->by_name);
    g_hash_table_destroy(summary->by_track);
    g_ptr_array_unref(summary->names);
    g_ptr_array_unref(summary->tracks);
}

void marker_summary_add(struct marker_summary *summary, const struct marker_event *marker)
{
    struct marker_stats *stats = g_hash_table_lookup(summary->by_name, marker->name);
    if (!stats) {
        stats = g_new0(struct marker_stats, 1);
        stats->name = g_strdup(marker->name);
        g_hash_table_insert(summary->by_name, stats->name, stats);
        g_ptr_array_add(summary->names, stats);
    }
    stats->count++;
    if (marker->phase == MARKER_INTERVAL)
        histogram_add(&stats->intervals_ns, (uint64_t)marker->duration_ns);
    else if (marker->phase != MARKER_INSTANT)
        stats->unpaired_count++;
}

void marker_summary_add_update(struct marker_summary *summary, const struct counter_event *update)
{
    const struct process *process = update->thread->process;
    /* The direct hash keeps only the low half, so that half has both numbers. */
    void *key = GSIZE_TO_POINTER((size_t)process->index << 32 |
                                 (update->site->index ^ process->index << 14));
    struct track_stats *track = g_hash_table_lookup(summary->by_track, key);
    if (!track) {
        track = g_new(struct track_stats, 1);
        *track = (struct track_stats){process, update->site, 0, NAN, NAN, NAN, INT64_MIN};
        g_hash_table_insert(summary->by_track, key, track);
        g_ptr_array_add(summary->tracks, track);
    }
    track->updates++;
    if (isnan(update->value))
        return;
    track->min = track->min < update->value ? track->min : update->value;
    track->max = track->max > update->value ? track->max : update->value;
    if (update->time_ns >= track->last_ns) {
        track->last = update->value;
        track->last_ns = update->time_ns;
    }
}

static int compare_names(const void *left, const void *right)
{
    const struct marker_stats *a = *(struct marker_stats *const *)left;
    const struct marker_stats *b = *(struct marker_stats *const *)right;
    return order_descending(a->count, b->count) ?: strcmp(a->name, b->name);
}

static int compare_tracks(const void *left, const void *right)
{
    const struct track_stats *a = *(struct track_stats *const *)left;
    const struct track_stats *b = *(struct track_stats *const *)right;
    return strcmp(a->site->name, b->site->name)
               ?: order_ascending(a->process->index, b->process->index);
}

void marker_summary_rank(struct marker_summary *summary)
{
    g_ptr_array_sort(summary->names, compare_names);
    g_ptr_array_sort(summary->tracks, compare_tracks);
}
