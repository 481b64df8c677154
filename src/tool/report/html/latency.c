/* The latency section of the HTML report: histograms with stacks, and timelines of the slowest
 * instances. */
#include "tool/report/html/latency.h"

#include "tool/analysis/frames.h"
#include "tool/analysis/order.h"
#include "tool/analysis/spans.h"
#include "tool/analysis/timed_calls.h"
#include "tool/analysis/wall.h"
#include "tool/analysis/why/finding.h"
#include "tool/analysis/why/trails.h"
#include "tool/report/html/chain_steps.h"
#include "tool/util/json.h"
#include "tool/util/text.h"

#include <inttypes.h>

/* The first pass counts instances and keeps the samples. The second gives each instance of the
 * chosen names the samples within it. */

enum {
    MAX_NAMES = 20,
    SLOWEST = 5,
    BARS_PER_DOUBLING = 4,
    BARS = 64 * BARS_PER_DOUBLING,
    MAX_SAMPLES = 2000000, /* of more, a random choice is kept */
    MAX_NODES = 160000,    /* of all bars together */
};

struct latency {
    const struct site *site;
    uint64_t count;
    uint64_t total_ns;
    uint64_t counts[BARS];
    GHashTable **layers; /* by bar, once the name is chosen */
    struct why_instance slowest[SLOWEST];
    const struct spotlight *spotlights[SLOWEST];
};

struct latencies {
    struct flames *flames;
    struct latency **by_name;
    struct spans
        *samples; /* by thread; an item is a stack, and an owner a weight or a state's label */
    const char *event_label;
    uint32_t stride;
    GRand *random;
    bool is_joining; /* in the second pass */
    size_t layer_count;
};

/* As in a floating-point number: the highest bit and the two after it. */
static unsigned bar_of(uint64_t duration_ns)
{
    if (duration_ns < BARS_PER_DOUBLING)
        return duration_ns;
    unsigned shift = 61 - __builtin_clzll(duration_ns);
    return shift * BARS_PER_DOUBLING + (duration_ns >> shift);
}

static uint64_t bar_start_ns(unsigned bar)
{
    if (bar < BARS_PER_DOUBLING)
        return bar;
    return (uint64_t)(BARS_PER_DOUBLING + bar % BARS_PER_DOUBLING) << (bar / BARS_PER_DOUBLING - 1);
}

static void count(struct latencies *all, const struct why_instance *instance)
{
    struct latency **slot = &all->by_name[instance->site->name_index];
    struct latency *latency = *slot = *slot ?: g_new0(struct latency, 1);
    latency->site = instance->site;
    latency->count++;
    latency->total_ns += instance->duration_ns;
    latency->counts[bar_of(instance->duration_ns)]++;
    for (int at = SLOWEST - 1; at >= 0 && instance->duration_ns > latency->slowest[at].duration_ns;
         at--) {
        if (at < SLOWEST - 1)
            latency->slowest[at + 1] = latency->slowest[at];
        latency->slowest[at] = *instance;
    }
}

static void join(struct latencies *all, const struct why_instance *instance)
{
    const struct latency *latency = all->by_name[instance->site->name_index];
    if (!latency || !latency->layers)
        return;
    int64_t end_ns = instance->start_ns + instance->duration_ns;
    SPANS_EACH(span, &all->samples[instance->thread->index], instance->start_ns, end_ns) {
        const char *state = span->end_ns > span->start_ns ? span->owner : NULL;
        if (state && wait_is_stray(span->item, state == all->event_label, instance->site))
            continue;
        GHashTable **layer = &latency->layers[bar_of(instance->duration_ns)];
        all->layer_count += !*layer;
        *layer = *layer ?: layer_new();
        uint64_t overlap_ns = MIN(span->end_ns, end_ns) - MAX(span->start_ns, instance->start_ns);
        layer_add(*layer, flames_of_stack(all->flames, span->item, state),
                  (state ? overlap_ns : GPOINTER_TO_SIZE(span->owner)) * all->stride);
    }
}

static void add_zone(void *state, const struct zone_event *zone)
{
    struct latencies *all = state;
    if (!zone->is_open && zone->duration_ns >= 0)
        (all->is_joining ? join : count)(all,
                                         &(struct why_instance){.thread = zone->thread,
                                                                .site = zone->site,
                                                                .start_ns = zone->start_ns,
                                                                .duration_ns = zone->duration_ns,
                                                                .context = zone->context});
}

static void add_marker(void *state, const struct marker_event *marker)
{
    struct latencies *all = state;
    enum call_kind kind;
    if (marker->phase == MARKER_INTERVAL && marker->duration_ns >= 0 &&
        (!call_kind_of(marker, &kind) || kind == CALL_LOOP_BUSY))
        (all->is_joining ? join : count)(all,
                                         &(struct why_instance){.thread = marker->thread,
                                                                .site = marker->site,
                                                                .start_ns = marker->start_ns,
                                                                .duration_ns = marker->duration_ns,
                                                                .context = marker->context});
}

static void add_sample(void *state, const struct sample_event *sample)
{
    struct latencies *all = state;
    if (!all->is_joining && sample->weight_ns > 0 && g_rand_int(all->random) % all->stride == 0) {
        struct span span = {sample->time_ns, sample->time_ns, (void *)sample->stack,
                            GSIZE_TO_POINTER(sample->weight_ns), 0};
        if (sample->state != SAMPLE_CPU) {
            span.end_ns += (int64_t)sample->weight_ns;
            span.owner = (void *)sample_state_label(sample);
        }
        if (sample->state == SAMPLE_WAIT && wait_kind_of(sample) == WAIT_EVENT)
            all->event_label = span.owner;
        spans_add(&all->samples[sample->thread->index], span);
    }
}

static int compare_totals(const void *left, const void *right)
{
    return order_descending((*(struct latency *const *)left)->total_ns,
                            (*(struct latency *const *)right)->total_ns);
}

static GPtrArray *choose(struct latencies *all, guint name_count)
{
    GPtrArray *chosen = g_ptr_array_new();
    for (guint i = 0; i < name_count; i++) {
        if (all->by_name[i])
            g_ptr_array_add(chosen, all->by_name[i]);
    }
    g_ptr_array_sort(chosen, compare_totals);
    for (guint i = 0; i < MIN(chosen->len, MAX_NAMES); i++) {
        struct latency *latency = chosen->pdata[i];
        latency->layers = g_new0(GHashTable *, BARS);
    }
    return chosen;
}

static void write_bar(struct html_page *page, const struct latencies *all,
                      const struct latency *latency, unsigned bar)
{
    g_autoptr(GHashTable) layer = latency->layers[bar] ?: layer_new();
    json_begin_object(page->json);
    json_put_uint(page->json, "from_ns", bar_start_ns(bar));
    json_put_uint(page->json, "to_ns", bar_start_ns(bar + 1));
    json_put_uint(page->json, "count", latency->counts[bar]);
    json_put_bool(page->json, "thinned",
                  layers_thin(page->flames, &layer, 1, MAX_NODES / MAX(all->layer_count, 4)));
    html_put_layer(page, "layer", layer);
    json_end_object(page->json);
}

static void write_latency(struct html_page *page, const struct latencies *all,
                          const struct latency *latency)
{
    struct json *json = page->json;
    json_begin_object(json);
    json_put_string(json, "name", latency->site->name);
    json_put_uint(json, "count", latency->count);
    json_put_array(json, "bars");
    unsigned bar = 0;
    while (latency->counts[bar] == 0)
        bar++;
    for (; bar <= bar_of(latency->slowest->duration_ns); bar++)
        write_bar(page, all, latency, bar);
    json_end_array(json);
    json_put_array(json, "slowest");
    for (int at = 0; at < SLOWEST && latency->slowest[at].thread; at++) {
        json_begin_object(json);
        json_put_int(json, "start_ns", latency->slowest[at].start_ns);
        json_put_int(json, "duration_ns", latency->slowest[at].duration_ns);
        keys_of_spotlight(json, latency->spotlights[at]);
        json_end_object(json);
    }
    json_end_array(json);
    json_end_object(json);
    g_free(latency->layers);
}

/* The slowest of every name comes before the second slowest of any. */
static bool spotlight_slowest(struct html_page *page, struct recording *recording,
                              GPtrArray *chosen, GError **error)
{
    g_autoptr(GArray) trails = g_array_new(false, true, sizeof(struct why_trail));
    g_autoptr(GPtrArray) slots = g_ptr_array_new();
    g_array_set_clear_func(trails, trail_clear);
    for (int at = 0; at < SLOWEST; at++) {
        for (guint i = 0; i < MIN(chosen->len, MAX_NAMES); i++) {
            struct latency *latency = chosen->pdata[i];
            if (!latency->slowest[at].thread)
                continue;
            g_array_append_vals(trails, &(struct why_trail){.instance = latency->slowest[at]}, 1);
            g_ptr_array_add(slots, &latency->spotlights[at]);
        }
    }
    g_autoptr(GStringChunk) texts = g_string_chunk_new(4096);
    bool is_read = trails_follow(recording, trails, texts, error);
    for (guint i = 0; i < trails->len; i++) {
        const struct why_trail *trail = &g_array_index(trails, struct why_trail, i);
        struct spotlight *spotlight =
            spotlights_add_instance(page->spotlights, "", &trail->instance);
        if (trail->is_known)
            spotlight_add_chain(spotlight, &trail->example, &trail->place,
                                trail->chain.hops ? &trail->chain : NULL);
        else
            spotlight_add_step(spotlight, trail->instance.thread, spotlight->from_ns,
                               spotlight->to_ns, "no sample or wait was recorded in it");
        *(struct spotlight **)slots->pdata[i] = spotlight;
    }
    return is_read;
}

static uint32_t stride_of(const struct summary *summary)
{
    uint64_t samples = summary->samples;
    for (guint i = 0; i < summary->wall->waits->len; i++)
        samples += ((const struct wait_total *)summary->wall->waits->pdata[i])->samples;
    return 1 + samples / MAX_SAMPLES;
}

bool html_put_latencies(struct html_page *page, struct recording *recording,
                        const struct summary *summary, GError **error)
{
    g_autofree struct latency **by_name = g_new0(struct latency *, recording->sites->len);
    g_autofree struct spans *samples = g_new0(struct spans, recording->threads->len);
    g_autoptr(GRand) random = g_rand_new_with_seed(1);
    struct latencies all = {.flames = page->flames,
                            .by_name = by_name,
                            .samples = samples,
                            .stride = stride_of(summary),
                            .random = random};
    struct visitor visitor = {
        .state = &all, .zone = add_zone, .marker = add_marker, .sample = add_sample};
    bool is_read = recording_read(recording, &summary->scope.filter, &visitor, error);

    all.is_joining = true;
    g_autoptr(GPtrArray) chosen = choose(&all, recording->sites->len);
    is_read = is_read && spotlight_slowest(page, recording, chosen, error);
    is_read = is_read && (chosen->len == 0 ||
                          recording_read(recording, &summary->scope.filter, &visitor, error));
    for (guint i = 0; i < recording->threads->len; i++)
        spans_clear(&samples[i]);

    json_put_array(page->json, "latencies");
    for (guint i = 0; i < MIN(chosen->len, MAX_NAMES); i++)
        write_latency(page, &all, chosen->pdata[i]);
    json_end_array(page->json);
    json_put_uint(page->json, "latency_names", chosen->len);
    json_put_uint(page->json, "sample_stride", all.stride);
    g_ptr_array_set_free_func(chosen, g_free);
    return is_read;
}
