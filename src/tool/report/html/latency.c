/* The latency section of the HTML report: histograms with stacks, and timelines of the slowest
 * instances. */
#include "tool/report/html/latency.h"

#include "tool/analysis/frames.h"
#include "tool/analysis/order.h"
#include "tool/analysis/spans.h"
#include "tool/analysis/timed_calls.h"
#include "tool/analysis/wall.h"
#include "tool/analysis/why/finding.h"
#include "tool/analysis/why/why.h"
#include "tool/export/convert.h"
#include "tool/util/json.h"
#include "tool/util/text.h"

#include <inttypes.h>

/* What happened within a few chosen instances: their zones, waits and markers. */

enum {
    MAX_EVENTS = 60, /* of one row; the longest stay */
    MAX_TEXT_COLUMNS = 160
};

enum row {
    ROW_ZONES,
    ROW_STATES,
    ROW_MARKERS,
    ROW_COUNT
};

struct event {
    int64_t start_ns;
    int64_t duration_ns;
    char *text;
    const char *kind;
    const struct sample_event *wait; /* while it is being added; may be NULL */
};

struct line {
    const struct why_instance *instance;
    GArray *rows[ROW_COUNT];
    int64_t floor_ns[ROW_COUNT]; /* what an event must exceed to be kept */
    uint64_t count;
};

struct timelines {
    GHashTable *lines; /* by instance */
    struct spans *by_thread;
    guint thread_count;
};

static void event_clear(void *event)
{
    g_free(((struct event *)event)->text);
}

static void line_free(void *pointer)
{
    struct line *line = pointer;
    for (enum row row = 0; row < ROW_COUNT; row++)
        g_array_unref(line->rows[row]);
    g_free(line);
}

static struct timelines *timelines_new(const struct recording *recording)
{
    struct timelines timelines = {g_hash_table_new_full(NULL, NULL, NULL, line_free),
                                  g_new0(struct spans, recording->threads->len),
                                  recording->threads->len};
    return g_memdup2(&timelines, sizeof timelines);
}

static void timelines_free(struct timelines *timelines)
{
    for (guint i = 0; i < timelines->thread_count; i++)
        spans_clear(&timelines->by_thread[i]);
    g_free(timelines->by_thread);
    g_hash_table_destroy(timelines->lines);
    g_free(timelines);
}

/* Instances are told apart by address. All are added before the first event. */
static void timelines_add_instance(struct timelines *timelines, const struct why_instance *instance)
{
    struct line *line = g_new0(struct line, 1);
    line->instance = instance;
    for (enum row row = 0; row < ROW_COUNT; row++) {
        line->rows[row] = g_array_new(false, false, sizeof(struct event));
        g_array_set_clear_func(line->rows[row], event_clear);
        line->floor_ns[row] = -1;
    }
    g_hash_table_insert(timelines->lines, (void *)instance, line);
    spans_add(&timelines->by_thread[instance->thread->index],
              (struct span){instance->start_ns, instance->start_ns + instance->duration_ns, line,
                            NULL, 0});
}

static int compare_longest_first(const void *left, const void *right)
{
    return order_descending(((const struct event *)left)->duration_ns,
                            ((const struct event *)right)->duration_ns);
}

static void row_trim(struct line *line, enum row row)
{
    GArray *events = line->rows[row];
    g_array_sort(events, compare_longest_first);
    if (events->len > MAX_EVENTS) {
        g_array_set_size(events, MAX_EVENTS);
        line->floor_ns[row] = g_array_index(events, struct event, MAX_EVENTS - 1).duration_ns;
    }
}

static char *text_new(const char *name, const struct payload *payload)
{
    g_autoptr(GString) text = g_string_new(name);
    for (uint32_t i = 0; payload && payload->type && i < payload->type->field_count; i++) {
        if (payload->values[i].kind == TACHO_VALUE_NULL)
            continue;
        g_autofree char *value = value_text_new(&payload->values[i]);
        g_string_append_printf(text, " %s=%s", payload->type->fields[i].key, value);
    }
    return text_cut(text->str, MAX_TEXT_COLUMNS);
}

static void add_event(struct timelines *timelines, const struct thread *thread, enum row row,
                      struct event event, const char *name, const struct payload *payload)
{
    int64_t end_ns = event.start_ns + event.duration_ns;
    SPANS_EACH(span, &timelines->by_thread[thread->index], event.start_ns, end_ns) {
        struct line *line = span->item;
        bool is_inside = event.start_ns >= span->start_ns && end_ns <= span->end_ns;
        if ((row == ROW_ZONES && !is_inside) ||
            (event.wait && wait_is_stray(event.wait->stack, wait_kind_of(event.wait) == WAIT_EVENT,
                                         line->instance->site)))
            continue;
        struct event part = {MAX(event.start_ns, span->start_ns) - span->start_ns,
                             MIN(end_ns, span->end_ns) - MAX(event.start_ns, span->start_ns), NULL,
                             event.kind, NULL};
        line->count++;
        if (part.duration_ns <= line->floor_ns[row])
            continue;
        part.text = text_new(name, payload);
        if (g_array_append_val(line->rows[row], part)->len == 2 * MAX_EVENTS)
            row_trim(line, row);
    }
}

static void timelines_add_zone(struct timelines *timelines, const struct zone_event *zone)
{
    add_event(timelines, zone->thread, ROW_ZONES,
              (struct event){zone->start_ns, zone->duration_ns, .kind = "zone"}, zone->site->name,
              &zone->payload);
}

static void timelines_add_marker(struct timelines *timelines, const struct marker_event *marker)
{
    add_event(timelines, marker->thread, ROW_MARKERS,
              (struct event){marker->start_ns, marker->duration_ns, .kind = "marker"}, marker->name,
              &marker->payload);
}

static void timelines_add_sample(struct timelines *timelines, const struct sample_event *sample)
{
    struct event event = {sample->time_ns, 0, .kind = "cpu"};
    const char *name = stack_skip_plumbing(sample->stack)->frame->function->name;
    if (sample->state != SAMPLE_CPU) {
        event.duration_ns = (int64_t)sample->weight_ns;
        event.kind =
            sample->state == SAMPLE_WAIT ? wait_kind_name(wait_kind_of(sample)) : "runnable";
        event.wait = sample->state == SAMPLE_WAIT ? sample : NULL;
        name = sample_state_label(sample);
    }
    add_event(timelines, sample->thread, ROW_STATES, event, name, NULL);
}

static void timelines_add_stretch(struct timelines *timelines, const struct fiber_event *stretch)
{
    if (stretch->is_parked)
        add_event(timelines, stretch->thread, ROW_STATES,
                  (struct event){stretch->start_ns, stretch->duration_ns, .kind = "parked"},
                  "[parked]", NULL);
}

static void timeline_write(const struct timelines *timelines, const struct why_instance *instance,
                           struct json *json)
{
    struct line *line = g_hash_table_lookup(timelines->lines, instance);
    g_autofree char *context = g_strdup_printf("%" PRIu64, instance->context);
    uint64_t shown = 0;
    json_begin_object(json);
    json_put_string(json, "thread", instance->thread->name);
    json_put_int(json, "start_ns", instance->start_ns);
    json_put_int(json, "duration_ns", instance->duration_ns);
    json_put_string(json, "context", instance->context ? context : NULL);
    json_put_array(json, "events");
    for (enum row row = 0; row < ROW_COUNT; row++) {
        row_trim(line, row);
        for (guint i = 0; i < line->rows[row]->len; i++, shown++) {
            const struct event *event = &g_array_index(line->rows[row], struct event, i);
            json_begin_array(json);
            json_string(json, event->kind);
            json_int(json, event->start_ns);
            json_int(json, event->duration_ns);
            json_string(json, event->text);
            json_end_array(json);
        }
    }
    json_end_array(json);
    json_put_uint(json, "left_out", line->count - shown);
    json_end_object(json);
}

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
};

struct latencies {
    struct flames *flames;
    struct latency **by_name;
    struct spans
        *samples; /* by thread; an item is a stack, and an owner a weight or a state's label */
    const char *event_label;
    uint32_t stride;
    GRand *random;
    struct timelines *timelines; /* in the second pass */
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
    if (all->timelines)
        timelines_add_zone(all->timelines, zone);
    if (!zone->is_open && zone->duration_ns >= 0)
        (all->timelines ? join : count)(all,
                                        &(struct why_instance){.thread = zone->thread,
                                                               .site = zone->site,
                                                               .start_ns = zone->start_ns,
                                                               .duration_ns = zone->duration_ns,
                                                               .context = zone->context});
}

static void add_marker(void *state, const struct marker_event *marker)
{
    struct latencies *all = state;
    if (all->timelines)
        timelines_add_marker(all->timelines, marker);
    enum call_kind kind;
    if (marker->phase == MARKER_INTERVAL && marker->duration_ns >= 0 &&
        (!call_kind_of(marker, &kind) || kind == CALL_LOOP_BUSY))
        (all->timelines ? join : count)(all,
                                        &(struct why_instance){.thread = marker->thread,
                                                               .site = marker->site,
                                                               .start_ns = marker->start_ns,
                                                               .duration_ns = marker->duration_ns,
                                                               .context = marker->context});
}

static void add_sample(void *state, const struct sample_event *sample)
{
    struct latencies *all = state;
    if (all->timelines) {
        timelines_add_sample(all->timelines, sample);
    } else if (sample->weight_ns > 0 && g_rand_int(all->random) % all->stride == 0) {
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

static void add_stretch(void *state, const struct fiber_event *stretch)
{
    timelines_add_stretch(((struct latencies *)state)->timelines, stretch);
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
        for (int at = 0; at < SLOWEST && latency->slowest[at].thread; at++)
            timelines_add_instance(all->timelines, &latency->slowest[at]);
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
    for (int at = 0; at < SLOWEST && latency->slowest[at].thread; at++)
        timeline_write(all->timelines, &latency->slowest[at], json);
    json_end_array(json);
    json_end_object(json);
    g_free(latency->layers);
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

    all.timelines = timelines_new(recording);
    g_autoptr(GPtrArray) chosen = choose(&all, recording->sites->len);
    visitor.fiber = add_stretch;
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
    timelines_free(all.timelines);
    g_ptr_array_set_free_func(chosen, g_free);
    return is_read;
}
