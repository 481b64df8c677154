/* Lays a recording out as nested slices on tracks, for the Perfetto and Chrome exports. */
#include "tool/export/trace.h"

#include <math.h>
#include <tacho/ipc.h>

#include "tool/analysis/frames.h"
#include "tool/analysis/wall.h"
#include "tool/export/convert.h"
#include "tool/export/warnings.h"
#include "tool/recording/traffic.h"

/* Makes the tracks of a trace, and finds room on them.
 *
 * `exec` keeps a pid and the kernel reuses ids. The last holder of an id keeps it, and earlier
 * ones get an unused id, as do fibers and lanes (extra tracks for slices that overlap). */

enum lane_group {
    LANES_MARKERS,
    LANES_USAGE,
    LANES_WAITS,
    LANES_ZONES,  /* those that another thread made on this one's behalf */
    LANES_STATE,  /* of a fiber */
    LANES_FIBERS, /* of a carrier */
    LANE_GROUP_COUNT
};

enum {
    FIRST_SPARE_ID = 10000000, /* the kernel's end at 2^22 */
    FURTHER_LANES_MAX = 50000, /* in all, besides the first of each group of each thread */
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
    uint32_t further_lanes;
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
                              .name = g_strdup(process->title),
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

/* Announces the scope's processes and threads. */
static struct tracks *tracks_new(const struct recording *recording, const struct scope *scope,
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

static void tracks_free(struct tracks *tracks)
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

static const struct track *tracks_thread(const struct tracks *tracks, const struct thread *thread)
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

static const struct track *tracks_counter(struct tracks *tracks,
                                          const struct counter_event *counter)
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

/* Takes the free lane that was used last, which keeps a run of slices together. Returns NULL if
 * none is free and there can be no more. */
static const struct track *tracks_lane(struct tracks *tracks, const struct thread *thread,
                                       enum lane_group group, int64_t start_ns, int64_t end_ns)
{
    struct thread_tracks *own = &tracks->threads[thread->index];
    if (!own->lanes[group])
        own->lanes[group] = g_sequence_new(g_free);
    GSequence *lanes = own->lanes[group];
    GSequenceIter *at =
        g_sequence_search(lanes, &(struct lane){.end_ns = start_ns}, compare_ends, NULL);
    if (g_sequence_iter_is_begin(at) && !g_sequence_is_empty(lanes)) {
        if (tracks->further_lanes == FURTHER_LANES_MAX)
            return NULL;
        tracks->further_lanes++;
    }
    at = g_sequence_iter_is_begin(at) ? g_sequence_prepend(lanes, lane_new(tracks, own->own, group))
                                      : g_sequence_iter_prev(at);
    struct lane *lane = g_sequence_get(at);
    lane->end_ns = end_ns;
    g_sequence_sort_changed(at, compare_ends, NULL);
    return lane->track;
}

/* Events as slices.
 *
 * Turns each kind of event into a slice, with its payload and what else is known as arguments. */

#define OWN_PREFIX "tacho_"

struct trace {
    struct recording *recording;
    const struct scope *scope;
    struct trace_sink sink;
    struct tracks *tracks;
    struct period_counter periods;
    bool has_laneless; /* some slice found no lane */

    /* Of the slice being made. */
    GArray *arguments;
    GString *stack;
};

static bool has_argument(const struct trace *trace, const char *key)
{
    for (guint i = 0; i < trace->arguments->len; i++) {
        if (g_str_equal(g_array_index(trace->arguments, struct argument, i).key, key))
            return true;
    }
    return false;
}

static void add_payload(struct trace *trace, const struct payload *payload)
{
    for (uint32_t i = 0; payload->type && i < payload->type->field_count; i++) {
        struct argument argument = {payload->type->fields[i].key, payload->values[i]};
        if (argument.value.kind != TACHO_VALUE_NULL)
            g_array_append_val(trace->arguments, argument);
    }
}

/* The key keeps its prefix only if the payload already uses the key without it. */
static void add_own(struct trace *trace, const char *prefixed_key, struct value value)
{
    const char *plain_key = prefixed_key + strlen(OWN_PREFIX);
    struct argument argument = {has_argument(trace, plain_key) ? prefixed_key : plain_key, value};
    g_array_append_val(trace->arguments, argument);
}

#define ADD_OWN(trace, key, kind, ...) \
    add_own(trace, OWN_PREFIX key, (struct value){TACHO_VALUE_##kind, __VA_ARGS__})

static void add_context(struct trace *trace, uint64_t context)
{
    if (context)
        ADD_OWN(trace, "context", UINT, .natural = context);
}

static void add_open(struct trace *trace, bool is_open)
{
    if (is_open)
        ADD_OWN(trace, "open", BOOL, .natural = true);
}

static void add_stack(struct trace *trace, const struct stack *stack)
{
    if (!stack)
        return;
    folded_append(g_string_truncate(trace->stack, 0), stack);
    ADD_OWN(trace, "stack", TEXT, .text = trace->stack->str);
}

/* Perfetto shows every integer as a signed one. Returns the texts, or NULL. */
static GPtrArray *spell_huge_numbers(GArray *arguments)
{
    GPtrArray *texts = NULL;
    for (guint i = 0; i < arguments->len; i++) {
        struct value *value = &g_array_index(arguments, struct argument, i).value;
        if (value->kind != TACHO_VALUE_UINT || value->natural <= INT64_MAX)
            continue;
        texts = texts ?: g_ptr_array_new_with_free_func(g_free);
        g_ptr_array_add(texts, value_text_new(value));
        *value = (struct value){TACHO_VALUE_TEXT, .text = texts->pdata[texts->len - 1]};
    }
    return texts;
}

static void give(struct trace *trace, struct slice *slice)
{
    G_GNUC_UNUSED g_autoptr(GPtrArray) texts = spell_huge_numbers(trace->arguments);
    if (slice->start_ns < 0) {
        ADD_OWN(trace, "start_ns", INT, .integer = slice->start_ns);
        slice->duration_ns = MAX(slice->start_ns + slice->duration_ns, 0);
        slice->start_ns = 0;
    }
    slice->arguments = (const struct argument *)trace->arguments->data;
    slice->argument_count = trace->arguments->len;
    trace->sink.slice(trace->sink.state, slice);
    g_array_set_size(trace->arguments, 0);
}

static void give_on_thread(struct trace *trace, const struct thread *thread, struct slice *slice)
{
    slice->track = tracks_thread(trace->tracks, thread);
    give(trace, slice);
}

static void give_on_lane(struct trace *trace, const struct thread *thread, enum lane_group group,
                         struct slice *slice)
{
    slice->track = tracks_lane(trace->tracks, thread, group, MAX(slice->start_ns, 0),
                               MAX(slice->start_ns + slice->duration_ns, 0));
    if (slice->track) {
        give(trace, slice);
        return;
    }
    trace->has_laneless = true;
    ADD_OWN(trace, "duration_ns", INT, .integer = slice->duration_ns);
    slice->is_instant = true;
    slice->is_open_zone = false;
    slice->duration_ns = 0;
    give_on_thread(trace, thread, slice);
}

static void add_zone(void *state, const struct zone_event *zone)
{
    struct slice slice = {.name = zone->site->name,
                          .site = zone->site,
                          .start_ns = zone->start_ns,
                          .duration_ns = zone->duration_ns,
                          .is_open_zone = zone->is_open};
    add_payload(state, &zone->payload);
    add_context(state, zone->context);
    add_open(state, zone->is_open);
    if (!zone->thread->folded_count && (zone->thread->is_fiber || zone->carrier == zone->thread))
        give_on_thread(state, zone->thread, &slice);
    else
        give_on_lane(state, zone->thread, LANES_ZONES, &slice);
}

static const uint64_t SCATTER = UINT64_C(0x9e3779b97f4a7c15);

/* Tacho's flow ids hold within a process, and the viewers' across them. */
static uint64_t flow_of(const struct marker_event *marker)
{
    return marker->flow ? marker->flow ^ marker->thread->process->index * SCATTER : 0;
}

/* The steps of a message are a flow from one process to the other. */
static void link_message(struct slice *slice, const struct marker_event *marker)
{
    struct ipc_step step;
    if (marker->flow || !ipc_step_read(marker, &step))
        return;
    uint64_t own = marker->thread->process->pid;
    uint64_t other = step.other_pid;
    uint64_t channel = step.is_sending ? own << 32 | other : other << 32 | own;
    slice->flow = (channel * SCATTER + g_str_hash(marker->name)) * SCATTER + step.number;
    slice->ends_flow = step.step == TACHO_IPC_RECEIVE;
}

static void add_marker(void *state, const struct marker_event *marker)
{
    struct slice slice = {
        .name = marker->name,
        .site = marker->site,
        .start_ns = marker->start_ns,
        .duration_ns = marker->duration_ns,
        .is_instant = marker->phase == MARKER_INSTANT || marker->phase == MARKER_UNSTARTED,
        .flow = flow_of(marker),
        .ends_flow = marker->ends_flow,
    };
    link_message(&slice, marker);
    add_payload(state, &marker->payload);
    add_context(state, marker->context);
    add_stack(state, marker->stack);
    add_open(state, marker->phase == MARKER_UNENDED);
    if (marker->phase == MARKER_UNSTARTED)
        ADD_OWN(state, "start_not_seen", BOOL, .natural = true);
    if (marker->site->is_usage)
        give_on_lane(state, marker->thread, LANES_USAGE, &slice);
    else if (slice.is_instant)
        give_on_thread(state, marker->thread, &slice);
    else
        give_on_lane(state, marker->thread, LANES_MARKERS, &slice);
}

static void add_wait(void *state, const struct sample_event *sample)
{
    if (sample->state == SAMPLE_CPU)
        return;
    struct slice slice = {.name = sample_state_label(sample),
                          .start_ns = sample->time_ns,
                          .duration_ns = (int64_t)sample->weight_ns};
    if (sample->call)
        ADD_OWN(state, "call", TEXT, .text = sample->call);
    add_context(state, sample->context);
    add_stack(state, sample->stack);
    add_open(state, sample->is_open);
    give_on_lane(state, sample->thread, LANES_WAITS, &slice);
}

static void add_fiber(void *state, const struct fiber_event *stretch)
{
    struct trace *trace = state;
    const struct slice span = {.start_ns = stretch->start_ns, .duration_ns = stretch->duration_ns};
    struct slice slice = span;
    slice.name = stretch->is_parked ? "parked" : "running";
    if (stretch->carrier)
        ADD_OWN(trace, "carrier", TEXT, .text = stretch->carrier->name);
    add_open(trace, stretch->is_open);
    give_on_lane(trace, stretch->thread, LANES_STATE, &slice);

    if (stretch->carrier && scope_has_thread(trace->scope, stretch->carrier)) {
        slice = span;
        slice.name = stretch->thread->name;
        give_on_lane(trace, stretch->carrier, LANES_FIBERS, &slice);
    }
}

static void add_counter(void *state, const struct counter_event *counter)
{
    struct trace *trace = state;
    if (isfinite(counter->value))
        trace->sink.counter(trace->sink.state, tracks_counter(trace->tracks, counter),
                            MAX(counter->time_ns, 0), counter->value);
}

static void add_warning(void *state, const struct thread *thread, int64_t time_ns, const char *text)
{
    ADD_OWN(state, "text", TEXT, .text = text);
    give_on_thread(
        state, thread,
        &(struct slice){.name = "Incomplete recording", .start_ns = time_ns, .is_instant = true});
}

/* Viewers count time from the first event. This one makes them show the times that --from and
 * --to take. */
static void add_origin(struct trace *trace)
{
    for (guint i = 0; i < trace->recording->threads->len; i++) {
        const struct thread *thread = trace->recording->threads->pdata[i];
        if (scope_has_thread(trace->scope, thread)) {
            give_on_thread(trace, thread,
                           &(struct slice){.name = "Recording starts", .is_instant = true});
            return;
        }
    }
}

bool trace_read_events(struct trace *trace, GError **error)
{
    struct visitor visitor = {trace,
                              .zone = add_zone,
                              .marker = add_marker,
                              .sample = add_wait,
                              .counter = add_counter,
                              .shows_usage = true,
                              .fiber = add_fiber};
    if (trace->scope->filter.from_ns <= 0)
        add_origin(trace);
    if (!recording_read(trace->recording, &trace->scope->filter, &visitor, error))
        return false;
    if (trace->has_laneless)
        recording_add_notice(trace->recording,
                             "More slices overlap than a trace has tracks for, so some are "
                             "instants, with their length as the argument duration_ns.");
    warnings_place(trace->recording, trace->scope, add_warning, trace);
    return true;
}

static bool has_only_zones(const struct stack *stack)
{
    while (stack && stack->frame->function->kind == FUNCTION_ZONE)
        stack = stack->caller;
    return !stack;
}

static void add_sample(void *state, const struct sample_event *sample)
{
    struct trace *trace = state;
    if (sample->state != SAMPLE_CPU)
        return;
    const struct stack *stack = has_only_zones(sample->stack)
                                    ? recording_label_state(trace->recording, NULL, "[unknown]")
                                    : sample->stack;
    for (uint64_t left = period_counter_add(&trace->periods, sample); left > 0; left--)
        trace->sink.sample(trace->sink.state, tracks_thread(trace->tracks, sample->thread),
                           MAX(sample->time_ns, 0), stack);
}

bool trace_read_samples(struct trace *trace, GError **error)
{
    return recording_read(trace->recording, &trace->scope->filter,
                          &(struct visitor){trace, .sample = add_sample}, error);
}

struct trace *trace_new(struct recording *recording, const struct scope *scope,
                        const struct trace_sink *sink)
{
    struct trace *trace = g_new(struct trace, 1);
    *trace = (struct trace){
        .recording = recording,
        .scope = scope,
        .sink = *sink,
        .periods = period_counter_new(recording),
        .arguments = g_array_new(false, false, sizeof(struct argument)),
        .stack = g_string_new(NULL),
    };
    trace->tracks = tracks_new(recording, scope, &trace->sink);
    return trace;
}

void trace_free(struct trace *trace)
{
    tracks_free(trace->tracks);
    period_counter_clear(&trace->periods);
    g_array_unref(trace->arguments);
    g_string_free(trace->stack, true);
    g_free(trace);
}
