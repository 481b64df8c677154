#include "tool/export/chrome/samples.h"

#include <inttypes.h>

#include "tool/export/chrome/events.h"
#include "tool/util/sorter.h"

#define CHART_CATEGORY "CPU samples"
#define PROFILE_CATEGORY "disabled-by-default-v8.cpu_profiler"

enum {
    SORT_MEMORY_BYTES = 16 << 20,
    FIRST_CHART_TID = 1 << 30, /* far beyond the ids of other tracks */
    CHUNK_SAMPLES = 1024,
    NS_PER_US = 1000,
};

/* Periods that were sampled at once. */
struct run {
    const struct track *track;
    const struct stack *stack;
    int64_t time_ns;
    int64_t periods;
};

struct call {
    const struct function *function;
    int64_t start_ns;
};

struct point {
    uint32_t node;
    int64_t delta_us;
};

struct chrome_samples {
    struct json *json;
    int64_t period_ns;
    struct sorter *runs;
    struct run pending;
    GArray *last_users; /* by stack: the id of the last track whose profile has it */

    /* Of the thread being written. */
    const struct track *track;
    GPtrArray *path; /* the run's stack without zones, innermost first */
    struct track chart;
    GArray *calls; /* open in the chart, outermost first */
    int64_t chart_ns;
    GPtrArray *nodes; /* stacks, for the next chunk of the profile */
    GArray *points;
    int64_t profile_us;
};

static int compare_runs(const void *left, const void *right)
{
    const struct run *a = left;
    const struct run *b = right;
    if (a->track != b->track)
        return a->track->id > b->track->id ? 1 : -1;
    return (a->time_ns > b->time_ns) - (a->time_ns < b->time_ns);
}

struct chrome_samples *chrome_samples_new(struct json *json, int64_t period_ns)
{
    struct chrome_samples *samples = g_new(struct chrome_samples, 1);
    *samples = (struct chrome_samples){
        .json = json,
        .period_ns = period_ns,
        .runs = sorter_new(compare_runs, SORT_MEMORY_BYTES),
        .last_users = g_array_new(false, true, sizeof(uint32_t)),
        .path = g_ptr_array_new(),
        .calls = g_array_new(false, false, sizeof(struct call)),
        .nodes = g_ptr_array_new(),
        .points = g_array_new(false, false, sizeof(struct point)),
    };
    return samples;
}

static void pending_keep(struct chrome_samples *samples)
{
    if (samples->pending.periods > 0)
        *(struct run *)sorter_add(samples->runs, sizeof(struct run)) = samples->pending;
}

void chrome_samples_add(struct chrome_samples *samples, const struct track *track, int64_t time_ns,
                        const struct stack *stack)
{
    struct run *run = &samples->pending;
    if (run->track != track || run->stack != stack || run->time_ns != time_ns) {
        pending_keep(samples);
        *run = (struct run){track, stack, MIN(time_ns, INT64_MAX / 2), 0};
    }
    run->periods++;
}

static const struct stack *past_zones(const struct stack *stack)
{
    while (stack && stack->frame->function->kind == FUNCTION_ZONE)
        stack = stack->caller;
    return stack;
}

static const struct stack *path_at(const struct chrome_samples *samples, guint depth)
{
    return samples->path->pdata[samples->path->len - 1 - depth];
}

/* The flame chart. A call's slice is as long as the periods in it. */

/* A call lies 1 ns inside its caller at each end. A stack can be deeper than there are ranks, and
 * Perfetto may take slices that start together in the order of the file. */
static void calls_end(struct chrome_samples *samples, guint kept)
{
    for (guint depth = samples->calls->len; depth-- > kept;) {
        const struct call *call = &g_array_index(samples->calls, struct call, depth);
        event_begin(samples->json, "X", call->function->name, &samples->chart);
        json_put_string(samples->json, "cat", CHART_CATEGORY);
        int64_t start_ns = call->start_ns + depth;
        event_put_time(samples->json, start_ns);
        event_put_duration(samples->json, MAX(samples->chart_ns - depth - start_ns, 1), 0);
        json_end_object(samples->json);
    }
    g_array_set_size(samples->calls, kept);
}

/* A run follows the last one without a gap, unless the thread was away for a period or more. */
static void chart_add(struct chrome_samples *samples, const struct run *run)
{
    if (samples->calls->len == 0 || run->time_ns - samples->chart_ns >= samples->period_ns) {
        calls_end(samples, 0);
        samples->chart_ns = run->time_ns;
    }
    guint depth = 0;
    while (depth < MIN(samples->calls->len, samples->path->len) &&
           g_array_index(samples->calls, struct call, depth).function ==
               path_at(samples, depth)->frame->function)
        depth++;
    calls_end(samples, depth);
    for (; depth < samples->path->len; depth++) {
        struct call call = {path_at(samples, depth)->frame->function, samples->chart_ns};
        g_array_append_val(samples->calls, call);
    }
    samples->chart_ns += run->periods * samples->period_ns;
}

/* The profile. Each thread has its own, whose chunks bring the nodes that their samples need. */

static uint32_t node_id(const struct stack *stack)
{
    return stack->index + 1;
}

static void profile_event_begin(const struct chrome_samples *samples, const char *name)
{
    char id[16];
    g_snprintf(id, sizeof id, "0x%" PRIx32, samples->track->id);
    event_begin(samples->json, "P", name, samples->track);
    json_put_string(samples->json, "cat", PROFILE_CATEGORY);
    json_put_string(samples->json, "id", id);
    json_put_int(samples->json, "ts", samples->profile_us);
    json_put_object(samples->json, "args");
    json_put_object(samples->json, "data");
}

static void profile_event_end(struct json *json)
{
    json_end_object(json);
    event_end_arguments(json);
}

static void node_write(struct json *json, const struct stack *stack)
{
    const struct function *function = stack->frame->function;
    const struct stack *caller = past_zones(stack->caller);
    json_begin_object(json);
    json_put_uint(json, "id", node_id(stack));
    if (caller)
        json_put_uint(json, "parent", node_id(caller));
    json_put_object(json, "callFrame");
    json_put_string(json, "functionName", function->name);
    if (function_is_interpreted(function)) {
        json_put_string(json, "url", function->file);
        json_put_int(json, "lineNumber", (int64_t)function->first_line - 1); /* from 0 */
    } else {
        json_put_string(json, "url", function->module ? function->module->name : "");
    }
    json_end_object(json);
    json_end_object(json);
}

static void chunk_write(struct chrome_samples *samples)
{
    struct json *json = samples->json;
    const struct point *points = (const struct point *)(void *)samples->points->data;
    profile_event_begin(samples, "ProfileChunk");
    json_put_object(json, "cpuProfile");
    json_put_array(json, "nodes");
    for (guint i = 0; i < samples->nodes->len; i++)
        node_write(json, samples->nodes->pdata[i]);
    json_end_array(json);
    json_put_array(json, "samples");
    for (guint i = 0; i < samples->points->len; i++)
        json_uint(json, points[i].node);
    json_end_array(json);
    json_end_object(json);
    json_put_array(json, "timeDeltas");
    for (guint i = 0; i < samples->points->len; i++)
        json_int(json, points[i].delta_us);
    json_end_array(json);
    profile_event_end(json);
    g_ptr_array_set_size(samples->nodes, 0);
    g_array_set_size(samples->points, 0);
}

static void profile_add(struct chrome_samples *samples, const struct run *run)
{
    for (guint depth = 0; depth < samples->path->len; depth++) {
        const struct stack *stack = path_at(samples, depth);
        if (stack->index >= samples->last_users->len)
            g_array_set_size(samples->last_users, stack->index + 1);
        uint32_t *user = &g_array_index(samples->last_users, uint32_t, stack->index);
        if (*user != run->track->id)
            g_ptr_array_add(samples->nodes, (void *)stack);
        *user = run->track->id;
    }
    for (int64_t i = 0; i < run->periods; i++) {
        if (samples->points->len == CHUNK_SAMPLES)
            chunk_write(samples);
        struct point point = {node_id(samples->path->pdata[0]),
                              MAX(run->time_ns / NS_PER_US, 1) - samples->profile_us};
        g_array_append_val(samples->points, point);
        samples->profile_us += point.delta_us;
    }
}

static void thread_begin(struct chrome_samples *samples, const struct run *first)
{
    g_autofree char *name = g_strdup_printf("%s: samples", first->track->name);
    samples->track = first->track;
    samples->chart = (struct track){
        .kind = TRACK_LANE, .pid = first->track->pid, .tid = FIRST_CHART_TID + first->track->id};
    struct track named = samples->chart;
    named.name = name;
    track_name_write(samples->json, &named);

    /* Some readers fail on a profile whose samples all lie at its start. */
    samples->profile_us = MAX(first->time_ns / NS_PER_US - 1, 0);
    profile_event_begin(samples, "Profile");
    json_put_int(samples->json, "startTime", samples->profile_us);
    profile_event_end(samples->json);
}

static void thread_end(struct chrome_samples *samples)
{
    calls_end(samples, 0);
    if (samples->points->len > 0)
        chunk_write(samples);
}

bool chrome_samples_finish(struct chrome_samples *samples, GError **error)
{
    pending_keep(samples);
    for (const struct run *run; (run = sorter_next(samples->runs));) {
        if (run->track != samples->track) {
            thread_end(samples);
            thread_begin(samples, run);
        }
        g_ptr_array_set_size(samples->path, 0);
        for (const struct stack *at = past_zones(run->stack); at; at = past_zones(at->caller))
            g_ptr_array_add(samples->path, (void *)at);
        chart_add(samples, run);
        profile_add(samples, run);
    }
    thread_end(samples);

    bool is_whole = sorter_finish(samples->runs, error);
    g_array_unref(samples->points);
    g_ptr_array_unref(samples->nodes);
    g_array_unref(samples->calls);
    g_ptr_array_unref(samples->path);
    g_array_unref(samples->last_users);
    g_free(samples);
    return is_whole;
}
