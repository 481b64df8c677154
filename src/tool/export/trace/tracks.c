/* `exec` keeps a pid and the kernel reuses ids. The last holder of an id keeps it, and earlier ones
 * get a spare, as do fibers and lanes. */
#include "tool/export/trace/tracks.h"

enum {
    FIRST_SPARE_ID = 10000000 /* the kernel's end at 2^22 */
};

struct lane {
    const struct track *track;
    int64_t end_ns;
};

struct thread_tracks {
    const struct track *own;
    GSequence *lanes[LANE_GROUP_COUNT]; /* by end; NULL until needed */
};

struct process_tracks {
    const struct track *own;
    GHashTable *counters; /* by site */
    GHashTable *counter_name_uses;
};

struct tracks {
    const struct recording *recording;
    const struct trace_sink *sink;
    GPtrArray *all;
    struct process_tracks *processes;
    struct thread_tracks *threads;
    uint32_t next_spare_id;
};

static void track_free(void *pointer)
{
    g_free(((struct track *)pointer)->name);
    g_free(pointer);
}

static const struct track *track_add(struct tracks *tracks, struct track draft)
{
    draft.id = tracks->all->len + 1;
    if (draft.parent)
        draft.pid = draft.parent->pid;
    struct track *track = g_memdup2(&draft, sizeof draft);
    g_ptr_array_add(tracks->all, track);
    tracks->sink->track(tracks->sink->state, track);
    return track;
}

static uint32_t id_claim(struct tracks *tracks, GHashTable *taken, uint32_t id)
{
    bool is_free = id != 0 && id < FIRST_SPARE_ID && g_hash_table_add(taken, GUINT_TO_POINTER(id));
    return is_free ? id : tracks->next_spare_id++;
}

static void processes_add(struct tracks *tracks, const struct scope *scope, GHashTable *taken)
{
    for (guint i = tracks->recording->processes->len; i-- > 0;) {
        const struct process *process = tracks->recording->processes->pdata[i];
        if (!scope_has_process(scope, process))
            continue;
        struct track draft = {.kind = TRACK_PROCESS,
                              .name = g_strdup(process->name),
                              .pid = id_claim(tracks, taken, process->pid)};
        tracks->processes[i] = (struct process_tracks){
            track_add(tracks, draft), g_hash_table_new(NULL, NULL), g_hash_table_new(NULL, NULL)};
    }
}

static void threads_add(struct tracks *tracks, const struct scope *scope, GHashTable *taken)
{
    g_autoptr(GHashTable) with_main = g_hash_table_new(NULL, NULL);
    for (guint i = tracks->recording->threads->len; i-- > 0;) {
        const struct thread *thread = tracks->recording->threads->pdata[i];
        const struct track *process = tracks->processes[thread->process->index].own;
        if (!process || !scope_has_thread(scope, thread))
            continue;
        bool is_main = thread->tid == thread->process->pid &&
                       g_hash_table_add(with_main, (void *)thread->process);
        struct track draft = {.kind = TRACK_THREAD,
                              .name = g_strdup(thread->name),
                              .parent = process,
                              .tid = is_main ? process->pid : id_claim(tracks, taken, thread->tid)};
        tracks->threads[i].own = track_add(tracks, draft);
    }
}

struct tracks *tracks_new(const struct recording *recording, const struct scope *scope,
                          const struct trace_sink *sink)
{
    struct tracks *tracks = g_new(struct tracks, 1);
    *tracks = (struct tracks){
        .recording = recording,
        .sink = sink,
        .all = g_ptr_array_new_with_free_func(track_free),
        .processes = g_new0(struct process_tracks, recording->processes->len),
        .threads = g_new0(struct thread_tracks, recording->threads->len),
        .next_spare_id = FIRST_SPARE_ID,
    };
    g_autoptr(GHashTable) taken = g_hash_table_new(NULL, NULL);
    processes_add(tracks, scope, taken);
    threads_add(tracks, scope, taken);
    return tracks;
}

void tracks_free(struct tracks *tracks)
{
    for (guint i = 0; i < tracks->recording->threads->len; i++) {
        for (int group = 0; group < LANE_GROUP_COUNT; group++)
            g_clear_pointer(&tracks->threads[i].lanes[group], g_sequence_free);
    }
    for (guint i = 0; i < tracks->recording->processes->len; i++) {
        g_clear_pointer(&tracks->processes[i].counters, g_hash_table_unref);
        g_clear_pointer(&tracks->processes[i].counter_name_uses, g_hash_table_unref);
    }
    g_free(tracks->threads);
    g_free(tracks->processes);
    g_ptr_array_unref(tracks->all);
    g_free(tracks);
}

const struct track *tracks_thread(const struct tracks *tracks, const struct thread *thread)
{
    return tracks->threads[thread->index].own;
}

/* Chrome's format tells counters apart by name alone. */
static char *counter_name_new(GHashTable *name_uses, const struct site *site)
{
    void *name = GUINT_TO_POINTER(site->name_index);
    guint uses = GPOINTER_TO_UINT(g_hash_table_lookup(name_uses, name)) + 1;
    g_hash_table_insert(name_uses, name, GUINT_TO_POINTER(uses));
    return uses == 1 ? g_strdup(site->name) : g_strdup_printf("%s (%u)", site->name, uses);
}

const struct track *tracks_counter(struct tracks *tracks, const struct counter_event *counter)
{
    const struct site *site = counter->site;
    const struct process_tracks *process = &tracks->processes[counter->thread->process->index];
    const struct track *track = g_hash_table_lookup(process->counters, site);
    if (track)
        return track;
    struct track draft = {
        .kind = TRACK_COUNTER,
        .name = counter_name_new(process->counter_name_uses, site),
        .parent = process->own,
        .is_bytes = site->type && site->type->field_count > 0 &&
                    site->type->fields[0].format == TACHO_FORMAT_BYTES,
    };
    track = track_add(tracks, draft);
    g_hash_table_insert(process->counters, (void *)site, (void *)track);
    return track;
}

static int compare_ends(const void *left, const void *right, void *unused)
{
    (void)unused;
    int64_t a = ((const struct lane *)left)->end_ns;
    int64_t b = ((const struct lane *)right)->end_ns;
    return (a > b) - (a < b);
}

static struct lane *lane_new(struct tracks *tracks, const struct track *thread,
                             enum lane_group group)
{
    static const char *const NAMES[LANE_GROUP_COUNT] = {"markers", "usage", "waits",
                                                        "zones",   "state", "fibers"};
    struct track draft = {.kind = TRACK_LANE,
                          .name = g_strdup_printf("%s: %s", thread->name, NAMES[group]),
                          .parent = thread,
                          .tid = tracks->next_spare_id++};
    struct lane *lane = g_new0(struct lane, 1);
    lane->track = track_add(tracks, draft);
    return lane;
}

/* Of the free lanes it takes the one used last, which keeps a run of slices together. */
const struct track *tracks_lane(struct tracks *tracks, const struct thread *thread,
                                enum lane_group group, int64_t start_ns, int64_t end_ns)
{
    struct thread_tracks *own = &tracks->threads[thread->index];
    if (!own->lanes[group])
        own->lanes[group] = g_sequence_new(g_free);
    GSequence *lanes = own->lanes[group];
    GSequenceIter *at =
        g_sequence_search(lanes, &(struct lane){.end_ns = start_ns}, compare_ends, NULL);
    at = g_sequence_iter_is_begin(at) ? g_sequence_prepend(lanes, lane_new(tracks, own->own, group))
                                      : g_sequence_iter_prev(at);
    struct lane *lane = g_sequence_get(at);
    lane->end_ns = end_ns;
    g_sequence_sort_changed(at, compare_ends, NULL);
    return lane->track;
}
