/* Exports the Firefox Profiler's processed format.
 *
 * The format keeps each thread's events in columns, and the reader delivers all threads' events
 * interleaved. So the recording is read once into spools, and the profile is written from those. */
#include <math.h>

#include "tool/analysis/heap.h"
#include "tool/analysis/scope.h"
#include "tool/analysis/wall.h"
#include "tool/export/export.h"
#include "tool/export/firefox/allocations.h"
#include "tool/export/firefox/markers.h"
#include "tool/export/firefox/payloads.h"
#include "tool/export/firefox/samples.h"
#include "tool/export/firefox/stacks.h"
#include "tool/export/firefox/traffic.h"
#include "tool/export/warnings.h"
#include "tool/util/progress.h"

struct firefox_profile {
    struct recording *recording;
    const struct scope *scope;
    int64_t start_ns; /* the part of the recording that the viewer shows */
    int64_t end_ns;

    struct strings strings;
    struct categories categories;
    struct ids ids;
    struct sample_order order;
    struct samples samples;
    struct spool *fiber_samples; /* struct sample_event, as they arrived */
    struct markers markers;
    struct traffic traffic;
    struct contexts contexts;
    struct allocations allocations;
    struct spool *counters; /* a stream for each site */
    struct spool *changes;  /* of the counter that is being written */
};

/* For what a program is told or calls itself, where the viewer leaves URLs in a shared profile. */
static void put_without_urls(struct json *json, const char *key, const char *text)
{
    g_autofree char *kept = urls_removed_new(text);
    json_put_string(json, key, kept);
}

/* The profile's `meta`: versions, units, and what the viewer's Profile Info panel shows. */

/* Viewers upgrade older versions and refuse newer ones, so these should trail theirs. */
enum {
    GECKO_VERSION = 36,
    PROCESSED_VERSION = 70
};

static void put_times(struct json *json, const struct firefox_profile *profile)
{
    put_ms(json, "interval", profile->samples.period_ns);
    put_ms(json, "startTime", profile->recording->start_unix_ns);
    put_ms(json, "profilingStartTime", profile->start_ns);
    put_ms(json, "profilingEndTime", profile->end_ns);

    json_put_object(json, "sampleUnits");
    json_put_string(json, "time", "ms");
    json_put_string(json, "eventDelay", "ms");
    json_put_string(json, "threadCPUDelta", "ns");
    json_end_object(json);
}

static void put_program(struct json *json, const struct firefox_profile *profile)
{
    const struct process *first = NULL;
    const GPtrArray *processes = profile->recording->processes;
    for (guint i = 0; i < processes->len && !first; i++) {
        if (scope_has_process(profile->scope, processes->pdata[i]))
            first = processes->pdata[i];
    }
    put_without_urls(json, "product", first ? first->name : "");
    put_without_urls(json, "arguments", first ? first->command : "");
    json_put_string(json, "importedFrom", "Tacho " TACHO_VERSION_TEXT);
    json_put_string(json, "oscpu", "Linux");
    json_put_int(json, "processType", 0);
}

static void put_warnings(struct json *json, const struct firefox_profile *profile)
{
    g_autoptr(GPtrArray) warnings = warnings_new(profile->recording, profile->scope);
    if (warnings->len == 0)
        return;

    json_put_array(json, "extra");
    json_begin_object(json);
    json_put_string(json, "label", "Incomplete recording");
    json_put_array(json, "entries");
    for (guint i = 0; i < warnings->len; i++) {
        g_autofree char *label = g_strdup_printf("Warning %u", i + 1);
        json_begin_object(json);
        json_put_string(json, "label", label);
        json_put_string(json, "format", "string");
        put_without_urls(json, "value", warnings->pdata[i]);
        json_end_object(json);
    }
    json_end_array(json);
    json_end_object(json);
    json_end_array(json);
}

/* Puts `meta` in the profile. */
static void meta_put(struct json *json, const struct firefox_profile *profile)
{
    json_put_object(json, "meta");
    json_put_int(json, "version", GECKO_VERSION);
    json_put_int(json, "preprocessedProfileVersion", PROCESSED_VERSION);
    json_put_int(json, "stackwalk", 1);
    /* Otherwise the viewer would send the names of the user's libraries to Mozilla's server. */
    json_put_bool(json, "symbolicated", true);
    json_put_bool(json, "usesOnlyOneStackType", true);
    json_put_bool(json, "sourceCodeIsNotOnSearchfox", true);
    put_times(json, profile);
    put_program(json, profile);
    put_warnings(json, profile);
    categories_put(json, &profile->categories);
    schemas_put(json, &profile->markers.schemas);
    json_end_object(json);
}

/* The profile's threads. The format has no table of processes: each thread describes its own. */

static void put_end(struct json *json, const char *key, int64_t end_ns, bool has_ended)
{
    if (has_ended)
        put_ms(json, key, end_ns);
    else
        json_put_null(json, key);
}

static void put_process(struct json *json, const struct process *process, const char *pid)
{
    json_put_string(json, "pid", pid);
    put_without_urls(json, "processName", process->title);
    json_put_string(json, "processType", "default");
    put_ms(json, "processStartupTime", process->start_ns);
    put_end(json, "processShutdownTime", process->end_ns, process->fate != FATE_RUNNING);
}

static void put_thread(struct json *json, const struct thread *thread, const char *tid)
{
    const struct process *process = thread->process;
    /* The viewer shows the messages of a thread only if its id is a number. */
    if (thread->is_fiber)
        json_put_string(json, "tid", tid);
    else
        json_put_double(json, "tid", g_ascii_strtod(tid, NULL));
    put_without_urls(json, "name", thread->name);
    json_put_bool(json, "isMainThread", thread->is_main);
    put_ms(json, "registerTime", thread->start_ns);
    put_end(json, "unregisterTime", thread->end_ns,
            process->fate != FATE_RUNNING || thread->end_ns < process->end_ns);
    json_put_bool(json, "showMarkersInTimeline", true);
    json_put_array(json, "pausedRanges");
    json_end_array(json);
}

/* Puts `threads` in the profile, with their samples and markers. */
static void threads_put(struct json *json, const struct firefox_profile *profile)
{
    const GPtrArray *threads = profile->recording->threads;
    struct progress progress = progress_begin("Writing threads", threads->len);

    json_put_array(json, "threads");
    for (guint i = 0; i < threads->len; i++) {
        const struct thread *thread = threads->pdata[i];
        if (!scope_has_thread(profile->scope, thread))
            continue;
        progress_update(&progress, i);
        json_begin_object(json);
        put_process(json, thread->process, profile->ids.pids->pdata[thread->process->index]);
        put_thread(json, thread, profile->ids.tids->pdata[i]);
        samples_put(json, &profile->samples, thread);
        markers_put(json, &profile->markers, thread);
        allocations_put(json, &profile->allocations, thread);
        json_end_object(json);
    }
    json_end_array(json);
    progress_end(&progress);
}

/* Gauges and counters, as tracks that show a level.
 *
 * The format holds changes, which the viewer adds up after dropping the first. It then shows each
 * sum less the lowest. So a track starts with a row at 0, and one that goes below 0 says so. */

enum {
    SORT_WEIGHT = 50 /* what the viewer gives to counters that it does not know */
};

struct point {
    int64_t time_ns;
    double value;
    uint32_t process;
};

struct track {
    const struct site *site;
    struct field field;
    uint32_t process;
    struct spool *changes; /* struct point, in stream 0 */
    double lowest;
};

static struct spool *counters_new(const struct recording *recording, size_t memory_bytes)
{
    return spool_new(recording->sites->len, sizeof(struct point), memory_bytes);
}

static void counters_add(struct spool *counters, const struct counter_event *counter)
{
    struct point point = {counter->time_ns, counter->value, counter->thread->process->index};
    if (isfinite(point.value))
        spool_append(counters, counter->site->index, &point);
}

static int point_compare(const void *a, const void *b)
{
    const struct point *first = a;
    const struct point *second = b;
    if (first->process != second->process)
        return first->process < second->process ? -1 : 1;
    return (first->time_ns > second->time_ns) - (first->time_ns < second->time_ns);
}

/* Takes one process's points from `*next` on. The sum is kept as the viewer will keep it, so that
 * rounding errors do not add up. */
static struct track track_take(const struct firefox_profile *profile, const struct site *site,
                               const struct point **next)
{
    struct track track = {
        .site = site,
        .field = site->type && site->type->field_count ? site->type->fields[0] : (struct field){0},
        .process = (*next)->process,
        .changes = profile->changes,
    };
    spool_empty(track.changes, 0);
    spool_append(track.changes, 0, &(struct point){.time_ns = (*next)->time_ns});
    for (double sum = 0; *next && (*next)->process == track.process;
         *next = spool_next(profile->counters)) {
        struct point change = {.time_ns = (*next)->time_ns, .value = (*next)->value - sum};
        if (!isfinite(change.value))
            continue;
        spool_append(track.changes, 0, &change);
        sum += change.value;
        track.lowest = MIN(track.lowest, sum);
    }
    return track;
}

static const char *unit_name(tacho_format format)
{
    if (format == TACHO_FORMAT_BYTES)
        return "bytes";
    return format == TACHO_FORMAT_PERCENTAGE ? "percent" : "number";
}

/* The viewer's tracks have no units of time. */
static const char *time_unit_suffix(tacho_format format)
{
    switch (format) {
    case TACHO_FORMAT_SECONDS:
        return " (s)";
    case TACHO_FORMAT_DURATION:
    case TACHO_FORMAT_TIME:
    case TACHO_FORMAT_MILLISECONDS:
        return " (ms)";
    case TACHO_FORMAT_MICROSECONDS:
        return " (μs)";
    case TACHO_FORMAT_NANOSECONDS:
        return " (ns)";
    default:
        return "";
    }
}

static char *track_label_new(const struct track *track)
{
    const struct field *field = &track->field;
    bool has_label = g_strcmp0(field->label, field->key) != 0;
    GString *label = g_string_new(has_label ? field->label : track->site->name);
    g_string_append(label, time_unit_suffix(field->format));
    if (track->lowest < 0)
        g_string_append_printf(label, " above %.15g", track->lowest);
    return g_string_free(label, FALSE);
}

static void put_display(struct json *json, const struct track *track)
{
    g_autofree char *label = track_label_new(track);
    json_put_object(json, "display");
    json_put_string(json, "graphType", "line-accumulated");
    json_put_string(json, "unit", track->field.format == TACHO_FORMAT_BYTES ? "bytes" : "");
    json_put_string(json, "color", graph_color_name(track->field.color));
    json_put_null(json, "markerSchemaLocation");
    json_put_int(json, "sortWeight", SORT_WEIGHT);
    json_put_string(json, "label", label);

    json_put_array(json, "tooltipRows");
    json_begin_object(json);
    json_put_string(json, "type", "value");
    json_put_string(json, "source", "accumulated");
    json_put_string(json, "label", label);
    json_put_object(json, "format");
    json_put_string(json, "unit", unit_name(track->field.format));
    json_end_object(json);
    json_end_object(json);
    json_end_array(json);
    json_end_object(json);
}

static void write_change(struct json *json, const void *row)
{
    json_double(json, ((const struct point *)row)->value);
}

static const struct column change_columns[] = {
    COLUMN("time", CELL_MS, point, time_ns),
    COLUMN_CUSTOM("count", write_change),
    {0},
};

static void write_track(struct json *json, const struct track *track, const char *pid,
                        uint32_t thread_position)
{
    bool is_gauge = track->site->kind == SITE_GAUGE;
    json_begin_object(json);
    json_put_string(json, "name", track->site->name);
    json_put_string(json, "category", track->site->category->name);
    json_put_string(json, "description", is_gauge ? "A level" : "A sum since recording began");
    json_put_string(json, "pid", pid);
    json_put_uint(json, "mainThreadIndex", thread_position);
    put_display(json, track);
    json_put_object(json, "samples");
    table_put_spooled(json, change_columns, track->changes, 0);
    json_end_object(json);
    json_end_object(json);
}

/* For each process, where its main thread is among the profile's, or else its first. */
static uint32_t *thread_positions_new(const struct firefox_profile *profile)
{
    const struct recording *recording = profile->recording;
    uint32_t *positions = g_new0(uint32_t, recording->processes->len);
    g_autofree bool *is_placed = g_new0(bool, recording->processes->len);
    for (guint i = 0, position = 0; i < recording->threads->len; i++) {
        const struct thread *thread = recording->threads->pdata[i];
        if (!scope_has_thread(profile->scope, thread))
            continue;
        if (thread->is_main || !is_placed[thread->process->index])
            positions[thread->process->index] = position;
        is_placed[thread->process->index] = true;
        position++;
    }
    return positions;
}

/* Puts `counters` in the profile. */
static void counters_put(struct json *json, const struct firefox_profile *profile)
{
    const GPtrArray *sites = profile->recording->sites;
    g_autofree uint32_t *positions = thread_positions_new(profile);
    json_put_array(json, "counters");
    for (guint i = 0; i < sites->len; i++) {
        spool_sort(profile->counters, i, point_compare);
        spool_rewind(profile->counters, i);
        for (const struct point *next = spool_next(profile->counters); next;) {
            struct track track = track_take(profile, sites->pdata[i], &next);
            write_track(json, &track, profile->ids.pids->pdata[track.process],
                        positions[track.process]);
        }
    }
    json_end_array(json);
}

/* Reading the recording, and writing the whole profile. */

enum {
    SPOOL_MEMORY_BYTES = 8 << 20
};

static void profile_init(struct firefox_profile *profile, struct recording *recording,
                         const struct scope *scope)
{
    *profile = (struct firefox_profile){
        .recording = recording,
        .scope = scope,
        .start_ns = MAX(scope->filter.from_ns, 0),
        .end_ns = MIN(scope->filter.to_ns, recording->duration_ns),
        .strings = strings_new(),
        .categories = categories_new(recording),
        .ids = ids_new(recording),
        .order = sample_order_new(recording, SPOOL_MEMORY_BYTES),
        .samples = samples_new(recording, SPOOL_MEMORY_BYTES),
        .fiber_samples =
            spool_new(recording->threads->len, sizeof(struct sample_event), SPOOL_MEMORY_BYTES),
        .contexts = contexts_new(recording),
        .changes = spool_new(1, sizeof(struct point), SPOOL_MEMORY_BYTES),
        .allocations = allocations_new(recording, scope, SPOOL_MEMORY_BYTES),
        .counters = counters_new(recording, SPOOL_MEMORY_BYTES),
    };
    profile->strings.memory_bytes = SPOOL_MEMORY_BYTES;
    profile->markers = markers_new(recording, &profile->strings, &profile->categories,
                                   &profile->ids, SPOOL_MEMORY_BYTES);
    profile->traffic = traffic_new(recording, &profile->markers);
}

static void profile_clear(struct firefox_profile *profile)
{
    spool_free(profile->counters);
    spool_free(profile->fiber_samples);
    contexts_clear(&profile->contexts);
    allocations_clear(&profile->allocations);
    spool_free(profile->changes);
    ids_clear(&profile->ids);
    traffic_clear(&profile->traffic);
    markers_clear(&profile->markers);
    sample_order_clear(&profile->order);
    samples_clear(&profile->samples);
    categories_clear(&profile->categories);
    strings_clear(&profile->strings);
}

static void add_zone(void *state, const struct zone_event *zone)
{
    markers_add_zone(&((struct firefox_profile *)state)->markers, zone);
}

static void add_marker(void *state, const struct marker_event *marker)
{
    struct firefox_profile *profile = state;
    if (marker_is_of_heap(marker))
        return;
    markers_add_marker(&profile->markers, marker);
    traffic_add(&profile->traffic, marker);
}

static void add_counter(void *state, const struct counter_event *counter)
{
    counters_add(((struct firefox_profile *)state)->counters, counter);
}

static void add_fiber(void *state, const struct fiber_event *stretch)
{
    struct firefox_profile *profile = state;
    markers_add_fiber(&profile->markers, stretch,
                      stretch->carrier && scope_has_thread(profile->scope, stretch->carrier));
}

static void add_sample_in_order(struct firefox_profile *profile, const struct sample_event *sample)
{
    samples_add(&profile->samples, sample);
    contexts_add(&profile->contexts, &profile->markers, sample);
}

static void order_sample(void *state, const struct sample_event *sample)
{
    struct firefox_profile *profile = state;
    struct sample_event labelled = *sample;
    if (sample->state != SAMPLE_CPU)
        labelled.stack =
            recording_label_state(profile->recording, sample->stack, sample_state_label(sample));
    sample_order_add(&profile->order, &labelled);
}

static void add_sample(void *state, const struct sample_event *sample)
{
    struct firefox_profile *profile = state;
    if (sample->thread->is_fiber)
        spool_append(profile->fiber_samples, sample->thread->index, sample);
    else
        add_sample_in_order(profile, sample);
}

/* A fiber's samples arrive carrier by carrier. */
static void add_fiber_samples(struct firefox_profile *profile)
{
    for (guint thread = 0; thread < profile->recording->threads->len; thread++) {
        spool_sort(profile->fiber_samples, thread, sample_compare_times);
        spool_rewind(profile->fiber_samples, thread);
        for (const void *sample; (sample = spool_next(profile->fiber_samples));)
            add_sample_in_order(profile, sample);
    }
}

static void add_warning(void *state, const struct thread *thread, int64_t time_ns, const char *text)
{
    markers_add_warning(&((struct firefox_profile *)state)->markers, thread, time_ns, text);
}

static bool spools_check(struct firefox_profile *profile, GError **error)
{
    return spool_check(profile->samples.rows, error) && spool_check(profile->markers.rows, error) &&
           spool_check(profile->markers.payloads.cells, error) &&
           spool_check(profile->counters, error) && spool_check(profile->allocations.rows, error) &&
           spool_check(profile->changes, error) && spool_check(profile->fiber_samples, error) &&
           scratch_check(&profile->strings.late, error);
}

static bool profile_gather(struct firefox_profile *profile, struct recording *recording,
                           GError **error)
{
    struct visitor visitor = {profile,
                              .zone = add_zone,
                              .marker = add_marker,
                              .sample = order_sample,
                              .counter = add_counter,
                              .shows_usage = true,
                              .fiber = add_fiber};
    if (!traffic_survey(&profile->traffic, recording, &profile->scope->filter, error) ||
        !recording_read(recording, &profile->scope->filter, &visitor, error) ||
        !allocations_gather(&profile->allocations, recording, profile->scope, error) ||
        !sample_order_replay(&profile->order, &(struct visitor){profile, .sample = add_sample},
                             error))
        return false;
    add_fiber_samples(profile);
    samples_finish(&profile->samples);
    contexts_finish(&profile->contexts, &profile->markers);
    warnings_place(recording, profile->scope, add_warning, profile);
    return spools_check(profile, error);
}

static bool profile_write(struct firefox_profile *profile, FILE *stream, GError **error)
{
    struct json *json = json_new(stream, JSON_COMPACT);
    json_begin_object(json);
    meta_put(json, profile);
    libraries_put(json, profile->recording);
    stacks_put(json, profile->recording, &profile->strings, &profile->categories);
    threads_put(json, profile);
    counters_put(json, profile);
    json_end_object(json);
    json_finish(json);
    return spools_check(profile, error);
}

bool export_firefox(struct recording *recording, const struct scope *scope, FILE *stream,
                    GError **error)
{
    struct firefox_profile profile;
    profile_init(&profile, recording, scope);
    bool is_whole =
        profile_gather(&profile, recording, error) && profile_write(&profile, stream, error);
    profile_clear(&profile);
    return is_whole;
}
