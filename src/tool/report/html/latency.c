/* The first pass counts instances and keeps the samples. The second gives the instances of the
 * chosen names their stacks, and their place in time. */
#include "tool/report/html/latency.h"

#include "tool/analysis/duration_stacks.h"
#include "tool/analysis/order.h"
#include "tool/analysis/why/trails.h"
#include "tool/report/html/chain_steps.h"

enum {
    MAX_NAMES = 20,
    SLOWEST = 5,
    COLUMNS = 200,
    MAX_NODES = 40000, /* of all bars together */
};

/* The instances that began in one stretch of time. */
struct time_column {
    uint64_t counts[BARS];
    uint64_t count;
    struct why_instance slowest;
};

struct latency {
    const struct site *site;
    uint64_t count;
    uint64_t total_ns;
    uint64_t counts[BARS];
    uint64_t totals_ns[BARS];
    struct why_instance slowest[SLOWEST];

    /* Once the name is chosen. */
    struct duration_stacks *stacks;
    struct time_column *columns;
    const struct spotlight *spotlights[SLOWEST];
};

struct latencies {
    struct latency **by_name;
    struct thread_times *times;
    void (*add)(struct latencies *all, const struct why_instance *instance);
    int64_t first_ns; /* of the starts */
    int64_t last_ns;
    int64_t column_ns;
};

static void latency_free(void *pointer)
{
    struct latency *latency = pointer;
    g_clear_pointer(&latency->stacks, duration_stacks_free);
    g_free(latency->columns);
    g_free(latency);
}

static void count(struct latencies *all, const struct why_instance *instance)
{
    struct latency **slot = &all->by_name[instance->site->name_index];
    struct latency *latency = *slot = *slot ?: g_new0(struct latency, 1);
    latency->site = instance->site;
    latency->count++;
    latency->total_ns += instance->duration_ns;
    latency->counts[bar_of(instance->duration_ns)]++;
    latency->totals_ns[bar_of(instance->duration_ns)] += instance->duration_ns;
    all->first_ns = MIN(all->first_ns, instance->start_ns);
    all->last_ns = MAX(all->last_ns, instance->start_ns);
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
    if (!latency || !latency->stacks)
        return;
    duration_stacks_add(latency->stacks, all->times, instance);
    int64_t at = (instance->start_ns - all->first_ns) / all->column_ns;
    struct time_column *column = &latency->columns[CLAMP(at, 0, COLUMNS - 1)];
    column->counts[bar_of(instance->duration_ns)]++;
    if (column->count++ == 0 || instance->duration_ns > column->slowest.duration_ns)
        column->slowest = *instance;
}

static void add_zone(void *state, const struct zone_event *zone)
{
    struct latencies *all = state;
    if (!zone->is_open && zone->duration_ns >= 0)
        all->add(all, &(struct why_instance){zone->thread, zone->site, zone->start_ns,
                                             zone->duration_ns, .context = zone->context});
}

static void add_marker(void *state, const struct marker_event *marker)
{
    struct latencies *all = state;
    if (all->add == count)
        thread_times_add_marker(all->times, marker);
    enum call_kind kind;
    bool is_hidden = marker->stack && marker->shown.is_out_of_focus;
    if (marker->phase == MARKER_INTERVAL && marker->duration_ns >= 0 && !is_hidden &&
        (!call_kind_of(marker, &kind) || kind == CALL_LOOP_BUSY))
        all->add(all, &(struct why_instance){marker->thread, marker->site, marker->start_ns,
                                             marker->duration_ns, .context = marker->context});
}

static void add_sample(void *state, const struct sample_event *sample)
{
    thread_times_add_sample(((struct latencies *)state)->times, sample);
}

static void add_stretch(void *state, const struct fiber_event *stretch)
{
    thread_times_add_stretch(((struct latencies *)state)->times, stretch);
}

static int compare_totals(const void *left, const void *right)
{
    return order_descending((*(struct latency *const *)left)->total_ns,
                            (*(struct latency *const *)right)->total_ns);
}

/* Returns all, with the chosen ones first. */
static GPtrArray *choose(struct latencies *all, guint name_count)
{
    GPtrArray *ranked = g_ptr_array_new_with_free_func(latency_free);
    for (guint i = 0; i < name_count; i++) {
        if (all->by_name[i])
            g_ptr_array_add(ranked, all->by_name[i]);
    }
    g_ptr_array_sort(ranked, compare_totals);
    for (guint i = 0; i < MIN(ranked->len, MAX_NAMES); i++) {
        struct latency *latency = ranked->pdata[i];
        latency->stacks = duration_stacks_new();
        latency->columns = g_new0(struct time_column, COLUMNS);
    }
    all->column_ns = ranked->len > 0 ? (all->last_ns - all->first_ns) / COLUMNS + 1 : 1;
    return ranked;
}

static struct spotlight *spotlight_of(GPtrArray *spotlights, const struct why_trail *trail)
{
    struct spotlight *spotlight = spotlights_add_instance(spotlights, "", &trail->instance);
    if (trail->is_known)
        spotlight_add_chain(spotlight, &trail->example, &trail->place,
                            trail->chain.hops ? &trail->chain : NULL);
    else
        spotlight_add_step(spotlight, trail->instance.thread, spotlight->from_ns, spotlight->to_ns,
                           "what it did is not known");
    return spotlight;
}

/* The slowest of every name comes before the second slowest of any. */
static bool spotlight_slowest(struct html_page *page, struct recording *recording,
                              const GPtrArray *ranked, GError **error)
{
    g_autoptr(GArray) trails = g_array_new(false, true, sizeof(struct why_trail));
    g_autoptr(GPtrArray) slots = g_ptr_array_new();
    g_array_set_clear_func(trails, trail_clear);
    for (int at = 0; at < SLOWEST; at++) {
        for (guint i = 0; i < MIN(ranked->len, MAX_NAMES); i++) {
            struct latency *latency = ranked->pdata[i];
            if (!latency->slowest[at].thread)
                continue;
            g_array_append_vals(trails, &(struct why_trail){.instance = latency->slowest[at]}, 1);
            g_ptr_array_add(slots, &latency->spotlights[at]);
        }
    }
    g_autoptr(GStringChunk) texts = g_string_chunk_new(4096);
    bool is_read = trails_follow(recording, trails, texts, error);
    for (guint i = 0; i < trails->len; i++)
        *(const struct spotlight **)slots->pdata[i] =
            spotlight_of(page->spotlights, &g_array_index(trails, struct why_trail, i));
    return is_read;
}

/* Finishes the stacks, and returns how many nodes each of their layers may have. */
static size_t share_nodes(struct flames *flames, const GPtrArray *ranked)
{
    size_t count = 0;
    for (guint i = 0; i < MIN(ranked->len, MAX_NAMES); i++) {
        struct duration_stacks *stacks = ((struct latency *)ranked->pdata[i])->stacks;
        duration_stacks_finish(stacks, flames);
        count += stacks->brief.layer != NULL;
        for (unsigned bar = 0; bar < BARS; bar++)
            count += stacks->bars[bar].layer != NULL;
    }
    return MAX_NODES / MAX(count, 4);
}

static void keys_of_time(struct html_page *page, struct sampled_time *time, size_t max_nodes)
{
    time->layer = time->layer ?: layer_new();
    /* Thinning must not pass this off as a light path. */
    void *node = GUINT_TO_POINTER(flames_not_sampled(page->flames));
    json_put_uint(page->json, "unsampled_ns",
                  GPOINTER_TO_SIZE(g_hash_table_lookup(time->layer, node)));
    g_hash_table_remove(time->layer, node);
    json_put_uint(page->json, "samples", time->cpu_samples);
    json_put_bool(page->json, "thinned",
                  g_hash_table_size(time->layer) > 0 &&
                      layers_thin(page->flames, &time->layer, 1, max_nodes));
    html_put_layer(page, "layer", time->layer);
}

static void put_bars(struct html_page *page, const struct latency *latency, size_t max_nodes)
{
    struct json *json = page->json;
    unsigned bar = 0;
    while (latency->counts[bar] == 0)
        bar++;
    json_put_array(json, "bars");
    for (; bar <= bar_of(latency->slowest->duration_ns); bar++) {
        json_begin_object(json);
        json_put_uint(json, "from_ns", bar_start_ns(bar));
        json_put_uint(json, "to_ns", bar_start_ns(bar + 1));
        json_put_uint(json, "count", latency->counts[bar]);
        json_put_uint(json, "total_ns", latency->totals_ns[bar]);
        json_put_uint(json, "brief_ns", latency->stacks->brief_ns[bar]);
        keys_of_time(page, &latency->stacks->bars[bar], max_nodes);
        json_end_object(json);
    }
    json_end_array(json);
}

static unsigned median_bar(const struct time_column *column)
{
    unsigned bar = 0;
    for (uint64_t seen = column->counts[0]; 2 * seen < column->count; seen += column->counts[bar])
        bar++;
    return bar;
}

static void put_columns(struct json *json, const struct latency *latency)
{
    json_put_array(json, "columns");
    for (unsigned at = 0; at < COLUMNS; at++) {
        const struct time_column *column = &latency->columns[at];
        if (column->count == 0)
            continue;
        json_begin_array(json);
        json_uint(json, at);
        json_uint(json, column->count);
        json_uint(json, bar_start_ns(median_bar(column)));
        json_int(json, column->slowest.duration_ns);
        json_int(json, column->slowest.start_ns);
        json_uint(json, column->slowest.thread->index);
        json_end_array(json);
    }
    json_end_array(json);
}

static void put_slowest(struct json *json, const struct latency *latency)
{
    json_put_array(json, "slowest");
    for (int at = 0; at < SLOWEST && latency->slowest[at].thread; at++) {
        const struct why_instance *instance = &latency->slowest[at];
        g_autofree char *context = g_strdup_printf("%" G_GUINT64_FORMAT, instance->context);
        json_begin_object(json);
        json_put_int(json, "start_ns", instance->start_ns);
        json_put_int(json, "duration_ns", instance->duration_ns);
        json_put_string(json, "context", instance->context ? context : NULL);
        keys_of_spotlight(json, latency->spotlights[at]);
        json_end_object(json);
    }
    json_end_array(json);
}

static void write_latency(struct html_page *page, const struct latency *latency, size_t max_nodes)
{
    struct json *json = page->json;
    json_begin_object(json);
    json_put_string(json, "name", latency->site->name);
    json_put_uint(json, "count", latency->count);
    put_bars(page, latency, max_nodes);
    json_put_object(json, "brief");
    json_put_int(json, "under_ns", latency->stacks->brief_under_ns);
    keys_of_time(page, &latency->stacks->brief, max_nodes);
    json_end_object(json);
    put_columns(json, latency);
    put_slowest(json, latency);
    json_end_object(json);
}

static void put_latencies(struct html_page *page, const struct latencies *all,
                          const GPtrArray *ranked)
{
    struct json *json = page->json;
    size_t max_nodes = share_nodes(page->flames, ranked);
    json_put_object(json, "latency");
    json_put_uint(json, "name_count", ranked->len);
    json_put_int(json, "from_ns", ranked->len > 0 ? all->first_ns : 0);
    json_put_int(json, "column_ns", all->column_ns);
    json_put_uint(json, "column_count", COLUMNS);
    json_put_uint(json, "unsampled_node", html_node_number(page, flames_not_sampled(page->flames)));
    json_put_array(json, "zones");
    for (guint i = 0; i < MIN(ranked->len, MAX_NAMES); i++)
        write_latency(page, ranked->pdata[i], max_nodes);
    json_end_array(json);
    json_end_object(json);
}

static uint64_t sample_count(const struct summary *summary)
{
    const struct lens *lens = summary->recording->lens;
    uint64_t samples = lens ? lens->cpu_samples : summary->samples;
    for (guint i = 0; i < summary->recorded_wall->waits->len; i++)
        samples += ((const struct wait_total *)summary->recorded_wall->waits->pdata[i])->samples;
    return samples;
}

bool html_put_latencies(struct html_page *page, struct recording *recording,
                        const struct summary *summary, GError **error)
{
    const struct filter *filter = &summary->scope.filter;
    g_autofree struct latency **by_name = g_new0(struct latency *, recording->sites->len);
    struct latencies all = {by_name,
                            thread_times_new(recording, page->flames, sample_count(summary)), count,
                            INT64_MAX, .last_ns = INT64_MIN};
    struct visitor visitor = {.state = &all,
                              .zone = add_zone,
                              .marker = add_marker,
                              .sample = add_sample,
                              .fiber = add_stretch,
                              .sight = SIGHT_BOTH};
    bool is_read = recording_read(recording, filter, &visitor, error);

    g_autoptr(GPtrArray) ranked = choose(&all, recording->sites->len);
    all.add = join;
    visitor.sample = NULL;
    visitor.fiber = NULL;
    is_read = is_read && (ranked->len == 0 || recording_read(recording, filter, &visitor, error));
    thread_times_free(all.times);
    is_read = is_read && spotlight_slowest(page, recording, ranked, error);
    if (is_read)
        put_latencies(page, &all, ranked);
    return is_read;
}
