/* The Firefox Profiler's processed format.
 *
 * The format keeps each thread's events in columns, and the reader delivers all threads' events
 * interleaved. So the recording is read once into spools, and the profile is written from those.
 */
#include "tool/export/firefox/profile.h"

#include "tool/analysis/heap_blocks.h"
#include "tool/analysis/wait_kind.h"
#include "tool/export/export.h"
#include "tool/export/firefox/libraries.h"
#include "tool/export/firefox/stacks.h"
#include "tool/export/warnings.h"

enum {
    SPOOL_MEMORY_BYTES = 32 << 20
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
        .allocations = allocations_new(recording, scope, SPOOL_MEMORY_BYTES),
        .counters = counters_new(recording, SPOOL_MEMORY_BYTES),
    };
    profile->markers = markers_new(recording, &profile->strings, &profile->categories,
                                   &profile->ids, SPOOL_MEMORY_BYTES);
}

static void profile_clear(struct firefox_profile *profile)
{
    spool_free(profile->counters);
    spool_free(profile->fiber_samples);
    contexts_clear(&profile->contexts);
    allocations_clear(&profile->allocations);
    ids_clear(&profile->ids);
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
    if (!marker_is_of_heap(marker))
        markers_add_marker(&((struct firefox_profile *)state)->markers, marker);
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

static int compare_times(const void *left, const void *right)
{
    int64_t a = ((const struct sample_event *)left)->time_ns;
    int64_t b = ((const struct sample_event *)right)->time_ns;
    return (a > b) - (a < b);
}

/* A fiber's samples arrive carrier by carrier. */
static void add_fiber_samples(struct firefox_profile *profile)
{
    g_autoptr(GArray) samples = g_array_new(false, false, sizeof(struct sample_event));
    for (guint thread = 0; thread < profile->recording->threads->len; thread++) {
        g_array_set_size(samples, 0);
        spool_rewind(profile->fiber_samples, thread);
        for (const void *sample; (sample = spool_next(profile->fiber_samples));)
            g_array_append_vals(samples, sample, 1);
        g_array_sort(samples, compare_times);
        for (guint i = 0; i < samples->len; i++)
            add_sample_in_order(profile, &g_array_index(samples, struct sample_event, i));
    }
}

static void add_warning(void *state, const struct thread *thread, int64_t time_ns, const char *text)
{
    markers_add_warning(&((struct firefox_profile *)state)->markers, thread, time_ns, text);
}

static bool spools_check(const struct firefox_profile *profile, GError **error)
{
    return spool_check(profile->samples.rows, error) && spool_check(profile->markers.rows, error) &&
           spool_check(profile->markers.payloads.cells, error) &&
           spool_check(profile->counters, error) && spool_check(profile->allocations.rows, error) &&
           spool_check(profile->fiber_samples, error);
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
    if (!recording_read(recording, &profile->scope->filter, &visitor, error) ||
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
