/* Reads a recording's events once, and ranks what they add up to. Counters and resource
 * usage are summed here; the other kinds have modules of their own. */
#include "tool/analysis/summary.h"

#include "tool/analysis/links/links.h"
#include "tool/analysis/order.h"

#include <math.h>
#include <string.h>

enum {
    HISTOGRAMS_BYTES = 16 << 20
};

static struct marker_summary marker_summary_new(struct histogram_store *store)
{
    return (struct marker_summary){
        .names = marker_names_new(store, MARKER_NAMES_MAX),
        .tracks = g_ptr_array_new_with_free_func(g_free),
        .by_track = g_hash_table_new(NULL, NULL),
    };
}

static void marker_summary_clear(struct marker_summary *summary)
{
    marker_names_free(summary->names);
    g_hash_table_destroy(summary->by_track);
    g_ptr_array_unref(summary->tracks);
}

static void marker_summary_add_update(struct marker_summary *summary,
                                      const struct counter_event *update)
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

static int compare_tracks(const void *left, const void *right)
{
    const struct track_stats *a = *(struct track_stats *const *)left;
    const struct track_stats *b = *(struct track_stats *const *)right;
    return strcmp(a->site->name, b->site->name)
               ?: order_ascending(a->process->index, b->process->index);
}

static bool marker_summary_rank(struct marker_summary *summary, GError **error)
{
    g_ptr_array_sort(summary->tracks, compare_tracks);
    return marker_names_rank(summary->names, error);
}

/* Resource usage, by process and by thread. */

/* Holds struct usage_stats. */
static GHashTable *usage_summary_new(void)
{
    return g_hash_table_new_full(NULL, NULL, NULL, g_free);
}

static void usage_summary_add(GHashTable *summary, const struct usage_event *reading)
{
    void *key = reading->thread ? (void *)reading->thread : (void *)reading->process;
    struct usage_stats *stats = g_hash_table_lookup(summary, key);
    if (!stats) {
        stats = g_new(struct usage_stats, 1);
        *stats = (struct usage_stats){.process = reading->process, .thread = reading->thread};
        g_hash_table_insert(summary, key, stats);
    }
    for (int field = USAGE_PERIOD_NS; field < USAGE_PROCESS_FIELDS; field++)
        stats->of[field] = field < USAGE_THREAD_FIELDS ? stats->of[field] + reading->of[field]
                                                       : MAX(stats->of[field], reading->of[field]);
    stats->peak_load = MAX(stats->peak_load, reading->load);
}

static int compare_usage(const void *left, const void *right)
{
    const struct usage_stats *a = *(const struct usage_stats *const *)left;
    const struct usage_stats *b = *(const struct usage_stats *const *)right;
    return order_ascending(a->thread != NULL, b->thread != NULL)
               ?: order_descending(a->of[USAGE_USER_NS] + a->of[USAGE_SYSTEM_NS],
                                   b->of[USAGE_USER_NS] + b->of[USAGE_SYSTEM_NS])
               ?: order_ascending(a->thread ? a->thread->index : a->process->index,
                                  b->thread ? b->thread->index : b->process->index);
}

GPtrArray *usage_summary_rank(GHashTable *usage)
{
    GPtrArray *ranked = g_ptr_array_new();
    GHashTableIter iterator;
    g_hash_table_iter_init(&iterator, usage);
    for (void *stats; g_hash_table_iter_next(&iterator, NULL, &stats);)
        g_ptr_array_add(ranked, stats);
    g_ptr_array_sort(ranked, compare_usage);
    return ranked;
}

/* The pass over the recording. */

struct gathering {
    struct summary *summary;
    struct thread_cpu *threads; /* by thread index */
    struct wait_graph *graph;   /* NULL without SUMMARY_BOTTLENECK */
};

static void add_cpu(struct gathering *gathering, const struct sample_event *sample,
                    const struct stack *stack)
{
    struct summary *summary = gathering->summary;
    profile_add(summary->cpu, stack, sample->weight_ns);
    uint64_t count = 1 + sample->others;
    summary->samples += count;
    summary->unwound_samples += sample->end == STACK_COMPLETE ? count : 0;
    summary->squared_weights +=
        (double)sample->weight_ns * (double)sample->weight_ns / (double)count;

    struct thread_cpu *thread = &gathering->threads[sample->thread->index];
    thread->samples += count;
    thread->sampled_ns += sample->weight_ns;
}

static void add_sample(void *state, const struct sample_event *sample)
{
    struct gathering *gathering = state;
    struct summary *summary = gathering->summary;
    last_moments_add_sample(summary->last_moments, sample);
    if (summary->parts & SUMMARY_WALL)
        wall_add(summary->wall, sample);
    if (gathering->graph && !sample->thread->folded_count) {
        wait_graph_add_sample(gathering->graph, sample);
        links_add_sample(summary->links, sample);
    }
    if (sample->state == SAMPLE_CPU && !summary->recording->lens)
        add_cpu(gathering, sample, sample->whole_stack ?: sample->stack);
}

static void add_zone(void *state, const struct zone_event *zone)
{
    last_moments_add_zone(((struct gathering *)state)->summary->last_moments, zone);
    zones_add(((struct gathering *)state)->summary->zones, zone);
}

static bool may_name_holder(const struct marker_event *marker)
{
    return g_str_has_prefix(marker->name, "lock.") || g_str_has_prefix(marker->name, "wake.") ||
           g_str_has_prefix(marker->name, "wait.");
}

static void add_marker(void *state, const struct marker_event *marker)
{
    struct summary *summary = ((struct gathering *)state)->summary;
    if (marker->site->is_scheduling)
        return;
    if (summary->parts & SUMMARY_MARKERS && !marker->site->is_evidence && !summary->recording->lens)
        marker_names_add(summary->markers.names, marker);
    if (summary->parts & SUMMARY_LOCKS_AND_IO)
        timed_calls_add(summary->timed_calls, marker);
    if (summary->links && (summary->parts & SUMMARY_BOTTLENECK || may_name_holder(marker)))
        links_add_marker(summary->links, marker);
}

static void add_update(void *state, const struct counter_event *update)
{
    marker_summary_add_update(&((struct gathering *)state)->summary->markers, update);
}

static void add_usage(void *state, const struct usage_event *reading)
{
    usage_summary_add(((struct gathering *)state)->summary->usage, reading);
}

static int compare_threads(const void *left, const void *right)
{
    return order_descending(((const struct thread_cpu *)left)->sampled_ns,
                            ((const struct thread_cpu *)right)->sampled_ns);
}

static int compare_losses(const void *left, const void *right)
{
    return order_descending((*(const struct loss *const *)left)->records,
                            (*(const struct loss *const *)right)->records);
}

static GArray *rank_threads(const struct summary *summary, struct thread_cpu *by_index)
{
    GArray *threads = g_array_new(false, false, sizeof(struct thread_cpu));
    for (guint i = 0; i < summary->recording->threads->len; i++) {
        const struct thread *thread = by_index[i].thread = summary->recording->threads->pdata[i];
        if (scope_has_thread(&summary->scope, thread) &&
            (by_index[i].samples > 0 ||
             scope_overlaps(&summary->scope, thread->start_ns, thread->end_ns)))
            g_array_append_val(threads, by_index[i]);
    }
    g_array_sort(threads, compare_threads);
    return threads;
}

static GPtrArray *select_processes(const struct recording *recording, const struct scope *scope)
{
    GPtrArray *processes = g_ptr_array_new();
    for (guint i = 0; i < recording->processes->len; i++) {
        struct process *process = recording->processes->pdata[i];
        if (scope_has_process(scope, process) &&
            scope_overlaps(scope, process->start_ns, process->end_ns))
            g_ptr_array_add(processes, process);
    }
    return processes;
}

static GPtrArray *rank_losses(const struct recording *recording, const struct scope *scope)
{
    GPtrArray *losses = g_ptr_array_new();
    for (guint i = 0; i < recording->losses->len; i++) {
        struct loss *loss = recording->losses->pdata[i];
        if (scope_has_loss(scope, loss))
            g_ptr_array_add(losses, loss);
    }
    g_ptr_array_sort(losses, compare_losses);
    return losses;
}

static void add_open_calls(struct summary *summary)
{
    for (guint i = 0; summary->hangs && i < summary->hangs->all->len; i++)
        timed_calls_add_open(summary->timed_calls,
                             &g_array_index(summary->hangs->all, struct hang, i).wait);
}

static bool gather_hangs(struct summary *summary, struct recording *recording, GError **error)
{
    summary->hangs = hangs_read(recording, error);
    add_open_calls(summary);
    return summary->hangs != NULL;
}

static void follow_links(struct summary *summary, struct wait_graph *graph)
{
    bool is_whole = links_finish(summary->links);
    const GPtrArray *threads = summary->recording->threads;
    for (guint i = 0; i < threads->len; i++) {
        struct spans *links = links_of_waiter(summary->links, threads->pdata[i]);
        timed_calls_add_holders(summary->timed_calls, threads->pdata[i], links);
        for (guint at = 0; graph && links->all && at < links->all->len; at++)
            wait_graph_add_link(graph, g_array_index(links->all, struct span, at).item);
    }
    summary->lacks_links = !is_whole;
    if (!graph)
        return;
    graph->is_cut_short |= !is_whole;
    wait_graph_finish(graph, summary->wall);
    summary->bottleneck = bottleneck_find(graph);
    bottleneck_tell_wall(summary->bottleneck, summary->wall);
}

/* With a lens, a second pass sums what it shows. The first has drawn its conclusions by then. */

static void add_shown_sample(void *state, const struct sample_event *sample)
{
    struct gathering *gathering = state;
    struct summary *summary = gathering->summary;
    const struct shown_stack *shown = &sample->shown;
    if (shown->is_out_of_focus)
        return;
    if (summary->parts & SUMMARY_WALL)
        wall_add_shown(summary->wall, summary->recorded_wall, sample);
    if (sample->state == SAMPLE_CPU)
        add_cpu(gathering, sample,
                shown->whole_stack ?: shown->stack ?: sample->whole_stack ?: sample->stack);
}

static void add_shown_marker(void *state, const struct marker_event *marker)
{
    struct summary *summary = ((struct gathering *)state)->summary;
    if (marker->site->is_scheduling)
        return;
    if (summary->parts & SUMMARY_MARKERS && !marker->site->is_evidence &&
        !(marker->stack && marker->shown.is_out_of_focus))
        marker_names_add(summary->markers.names, marker);
    if (summary->parts & SUMMARY_LOCKS_AND_IO)
        timed_calls_add(summary->timed_calls, marker);
}

static void show_occupations(struct recording *recording, struct occupation *occupations,
                             size_t count)
{
    for (size_t i = 0; i < count; i++)
        occupations[i].stack = recording_show_stack(recording, occupations[i].stack);
}

static void show_bottleneck(struct recording *recording, struct bottleneck *bottleneck)
{
    for (guint i = 0; i < bottleneck->knots->len; i++)
        show_occupations(recording, g_array_index(bottleneck->knots, struct knot, i).occupations,
                         DOING_COUNT);
    show_occupations(recording, bottleneck->busiest_occupations, DOING_COUNT);
    show_occupations(recording, &bottleneck->unlinked, 1);
    for (guint i = 0; i < bottleneck->waits->len; i++) {
        struct party_wait *wait = bottleneck->waits->pdata[i];
        wait->stack = recording_show_stack(recording, wait->stack);
    }
}

static void finish_shown_calls(struct summary *summary)
{
    add_open_calls(summary);
    const GPtrArray *threads = summary->recording->threads;
    for (guint i = 0; summary->links && i < threads->len; i++)
        timed_calls_add_holders(summary->timed_calls, threads->pdata[i],
                                links_of_waiter(summary->links, threads->pdata[i]));
    timed_calls_add_sampled(summary->timed_calls, summary->wall);
}

static bool gather_shown(struct gathering *gathering, struct recording *recording, GError **error)
{
    struct summary *summary = gathering->summary;
    struct timed_calls *recorded_calls = summary->timed_calls;
    summary->timed_calls = timed_calls_new_shown(recording, recorded_calls);
    summary->wall = wall_new_shown(recording);
    bool has_markers = summary->parts & (SUMMARY_MARKERS | SUMMARY_LOCKS_AND_IO);
    struct visitor visitor = {
        .state = gathering,
        .sight = summary->parts & (SUMMARY_WALL | SUMMARY_LOCKS_AND_IO) ? SIGHT_BOTH : SIGHT_SHOWN,
        .sample = summary->parts & SUMMARY_CPU ? add_shown_sample : NULL,
        .marker = has_markers ? add_shown_marker : NULL,
        .shows_evidence = true,
    };
    bool is_read = (!(visitor.sample || visitor.marker) ||
                    recording_read(recording, &summary->scope.filter, &visitor, error)) &&
                   timed_calls_settle(summary->timed_calls, error);
    if (is_read)
        finish_shown_calls(summary);
    timed_calls_free(recorded_calls);
    wall_rank(summary->wall);
    if (summary->bottleneck)
        show_bottleneck(recording, summary->bottleneck);
    return is_read;
}

static bool gather(struct summary *summary, struct recording *recording, struct wait_graph *graph,
                   GError **error)
{
    g_autofree struct thread_cpu *threads = g_new0(struct thread_cpu, recording->threads->len);
    struct gathering gathering = {summary, threads, graph};
    struct visitor visitor = {
        .state = &gathering,
        .sight = SIGHT_RECORDED,
        .sample = summary->parts & SUMMARY_CPU &&
                          (!recording->lens || summary->parts & (SUMMARY_WALL | SUMMARY_HANGS))
                      ? add_sample
                      : NULL,
        .zone = summary->parts & SUMMARY_ZONES ? add_zone : NULL,
        .marker = summary->parts & (SUMMARY_MARKERS | SUMMARY_LOCKS_AND_IO) ? add_marker : NULL,
        .shows_evidence = true,
        .counter = summary->parts & SUMMARY_COUNTERS ? add_update : NULL,
        .usage = summary->parts & SUMMARY_USAGE ? add_usage : NULL,
    };
    enum heap_depth depth =
        summary->parts & SUMMARY_HEAP_TIMELINE ? HEAP_WITH_TIMELINES : HEAP_WITH_PEAKS;
    if (summary->parts & SUMMARY_HEAP)
        summary->heap = heap_gather(recording, &summary->scope, depth, NULL, error);
    if (summary->parts & SUMMARY_HEAP && !summary->heap)
        return false;
    if (summary->parts & ~(SUMMARY_HEAP | SUMMARY_HEAP_TIMELINE) &&
        !recording_read(recording, &summary->scope.filter, &visitor, error))
        return false;
    if (!timed_calls_settle(summary->timed_calls, error))
        return false;
    if (summary->parts & (SUMMARY_HANGS | SUMMARY_LOCKS_AND_IO) &&
        !gather_hangs(summary, recording, error))
        return false;

    last_moments_rank(summary->last_moments, &summary->scope);
    timed_calls_tell_wall(summary->timed_calls, summary->wall);
    wall_find_idle(summary->wall);
    if (summary->links)
        follow_links(summary, graph);
    timed_calls_ask_wall(summary->timed_calls, summary->wall);
    wall_rank(summary->wall);
    if (recording->lens && !gather_shown(&gathering, recording, error))
        return false;
    summary->cpu_tree = call_tree_new(summary->cpu);
    summary->threads = rank_threads(summary, threads);
    if (summary->parts & SUMMARY_ZONES)
        zones_rank(summary->zones, recording, &summary->scope);
    else
        g_array_set_size(summary->zones, 0);
    return marker_summary_rank(&summary->markers, error) &&
           scratch_check(&summary->histograms.scratch, error);
}

struct summary *summary_new(struct recording *recording, const struct scope *scope, unsigned parts,
                            GError **error)
{
    struct summary *summary = g_new(struct summary, 1);
    *summary = (struct summary){
        .recording = recording,
        .scope = *scope,
        .parts = parts,
        .processes = select_processes(recording, scope),
        .losses = rank_losses(recording, scope),
        .cpu = profile_new(recording),
        .wall = wall_new(recording),
        .last_moments = last_moments_new(recording),
        .histograms = {.free_bytes = HISTOGRAMS_BYTES},
        .zones = zones_new(recording),
        .markers = marker_summary_new(&summary->histograms),
        .timed_calls = timed_calls_new(recording, &scope->filter),
        .usage = usage_summary_new(),
    };
    summary->recorded_wall = summary->wall;
    zones_use_store(summary->zones, &summary->histograms);
    if (parts & (SUMMARY_HOLDERS | SUMMARY_BOTTLENECK))
        summary->links = links_new(recording, NULL);
    struct wait_graph *graph =
        parts & SUMMARY_BOTTLENECK ? wait_graph_new(recording, &scope->filter) : NULL;
    if (!gather(summary, recording, graph, error))
        g_clear_pointer(&summary, summary_free);
    g_clear_pointer(&graph, wait_graph_free);
    return summary;
}

void summary_free(struct summary *summary)
{
    g_ptr_array_unref(summary->processes);
    g_ptr_array_unref(summary->losses);
    profile_free(summary->cpu);
    if (summary->recorded_wall != summary->wall)
        wall_free(summary->recorded_wall);
    wall_free(summary->wall);
    g_clear_pointer(&summary->bottleneck, bottleneck_free);
    g_clear_pointer(&summary->links, links_free);
    g_clear_pointer(&summary->cpu_tree, call_tree_free);
    g_clear_pointer(&summary->threads, g_array_unref);
    g_array_unref(summary->last_moments);
    g_array_unref(summary->zones);
    marker_summary_clear(&summary->markers);
    scratch_close(&summary->histograms.scratch);
    timed_calls_free(summary->timed_calls);
    g_clear_pointer(&summary->hangs, hangs_free);
    g_clear_pointer(&summary->heap, heap_free);
    g_hash_table_destroy(summary->usage);
    g_free(summary);
}

static bool recording_has_fibers(const struct recording *recording)
{
    for (guint i = 0; i < recording->threads->len; i++) {
        if (((const struct thread *)recording->threads->pdata[i])->is_fiber)
            return true;
    }
    return false;
}

uint64_t summary_sampled_cpu(const struct summary *summary)
{
    const struct lens *lens = summary->recording->lens;
    return lens ? lens->cpu.whole_ns : summary->cpu->total;
}

bool summary_kernel_cpu(const struct summary *summary, uint64_t *cpu_ns)
{
    *cpu_ns = 0;
    if (scope_has_window(&summary->scope))
        return false;
    for (guint i = 0; i < summary->processes->len; i++) {
        if (scope_has_window_on(&summary->scope, summary->processes->pdata[i]))
            return false;
    }
    if (!scope_is_whole_processes(&summary->scope)) {
        if (recording_has_fibers(summary->recording))
            return false;
        for (guint i = 0; i < summary->threads->len; i++)
            *cpu_ns += g_array_index(summary->threads, struct thread_cpu, i).thread->cpu_ns;
    } else {
        for (guint i = 0; i < summary->processes->len; i++)
            *cpu_ns += ((const struct process *)summary->processes->pdata[i])->cpu_ns;
    }
    return true;
}
