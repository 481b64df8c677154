/* Chrome's trace events. The format has no tracks but threads, so each lane is a thread too. */
#include "tool/export/chrome/events.h"
#include "tool/export/chrome/samples.h"
#include "tool/export/convert.h"
#include "tool/export/export.h"
#include "tool/util/sorter.h"

#include <math.h>

enum {
    FLOW_MEMORY_BYTES = 16 << 20
};

struct flow_step {
    uint64_t flow;
    int64_t time_ns;
    const struct track *track;
    bool is_end;
};

/* The last slice that was written on a track. */
struct last_slice {
    int64_t end_ns;
    int rank;
    bool is_open_zone;
};

struct chrome {
    struct json *json;
    GArray *last_slices;       /* by track id */
    struct sorter *flow_steps; /* which one starts its flow is known only at the end */
    struct chrome_samples *samples;
};

static void track_write(void *state, const struct track *track)
{
    struct chrome *chrome = state;
    g_array_set_size(chrome->last_slices, track->id + 1);
    if (track->kind != TRACK_COUNTER)
        track_name_write(chrome->json, track);
}

static void argument_put(struct json *json, const struct argument *argument)
{
    const struct value *value = &argument->value;
    json_key(json, argument->key);
    if (value->kind == TACHO_VALUE_INT || value->kind == TACHO_VALUE_TIME ||
        value->kind == TACHO_VALUE_DURATION) {
        json_int(json, value->integer);
    } else if (value->kind == TACHO_VALUE_UINT) {
        json_uint(json, value->natural);
    } else if (value->kind == TACHO_VALUE_BOOL) {
        json_bool(json, value->natural);
    } else if (value->kind == TACHO_VALUE_DOUBLE && isfinite(value->real)) {
        json_double(json, value->real);
    } else {
        g_autofree char *text = value_text_new(value);
        json_string(json, text);
    }
}

/* Zones that ended come innermost first, and those that did not, outermost first. */
static int rank_take(struct chrome *chrome, const struct slice *slice)
{
    struct last_slice *last =
        &g_array_index(chrome->last_slices, struct last_slice, slice->track->id);
    int64_t end_ns = slice->start_ns + slice->duration_ns;
    int rank = end_ns == last->end_ns ? last->rank + 1 : 0;
    if (slice->is_open_zone)
        rank = last->is_open_zone ? last->rank - 1 : RANK_MAX;
    *last = (struct last_slice){end_ns, CLAMP(rank, 0, RANK_MAX), slice->is_open_zone};
    return last->rank;
}

static void slice_write(void *state, const struct slice *slice)
{
    struct chrome *chrome = state;
    struct json *json = chrome->json;
    bool is_instant = slice->is_instant || slice->duration_ns <= 0;
    event_begin(json, is_instant ? "i" : "X", slice->name, slice->track);
    json_put_string(json, "cat", slice->site ? slice->site->category->name : TRACE_OWN_CATEGORY);
    event_put_time(json, slice->start_ns);
    if (is_instant)
        json_put_string(json, "s", "t");
    else
        event_put_duration(json, slice->duration_ns, rank_take(chrome, slice));
    if (slice->argument_count > 0) {
        json_put_object(json, "args");
        for (size_t i = 0; i < slice->argument_count; i++)
            argument_put(json, &slice->arguments[i]);
        json_end_object(json);
    }
    json_end_object(json);

    if (slice->flow) {
        struct flow_step *step = sorter_add(chrome->flow_steps, sizeof *step);
        *step = (struct flow_step){slice->flow, slice->start_ns, slice->track, slice->ends_flow};
    }
}

static void counter_write(void *state, const struct track *track, int64_t time_ns, double value)
{
    struct json *json = ((struct chrome *)state)->json;
    event_begin(json, "C", track->name, track);
    event_put_time(json, time_ns);
    json_put_object(json, "args");
    json_put_double(json, "value", value);
    event_end_arguments(json);
}

static int compare_steps(const void *left, const void *right)
{
    const struct flow_step *a = left;
    const struct flow_step *b = right;
    if (a->flow != b->flow)
        return a->flow > b->flow ? 1 : -1;
    return (a->time_ns > b->time_ns) - (a->time_ns < b->time_ns) ?: a->is_end - b->is_end;
}

static void flow_step_write(struct json *json, const struct flow_step *step, const char *phase,
                            uint64_t id)
{
    event_begin(json, phase, "flow", step->track);
    json_put_string(json, "cat", TRACE_OWN_CATEGORY);
    event_put_time(json, step->time_ns);
    json_put_uint(json, "id", id);
    json_put_string(json, "bp", "e");
    json_end_object(json);
}

/* A flow of one step links nothing, and is left out. */
static void flows_write(struct chrome *chrome)
{
    uint64_t id = 0;
    bool is_started = false;
    for (const struct flow_step *next = sorter_next(chrome->flow_steps); next;) {
        struct flow_step step = *next;
        next = sorter_next(chrome->flow_steps);
        bool continues = !step.is_end && next && next->flow == step.flow;
        if (is_started)
            flow_step_write(chrome->json, &step, continues ? "t" : "f", id);
        else if (continues)
            flow_step_write(chrome->json, &step, "s", ++id);
        is_started = continues;
    }
}

static void sample_add(void *state, const struct track *track, int64_t time_ns,
                       const struct stack *stack)
{
    chrome_samples_add(((struct chrome *)state)->samples, track, time_ns, stack);
}

bool export_chrome(struct recording *recording, const struct scope *scope, FILE *stream,
                   GError **error)
{
    struct json *json = json_new(stream, JSON_COMPACT);
    g_autoptr(GArray) last_slices = g_array_new(false, true, sizeof(struct last_slice));
    struct chrome chrome = {json, last_slices, sorter_new(compare_steps, FLOW_MEMORY_BYTES),
                            chrome_samples_new(json, (int64_t)sampling_period_ns(recording))};
    struct trace_sink sink = {&chrome, track_write, slice_write, counter_write, sample_add};

    json_begin_object(json);
    json_put_array(json, "traceEvents");
    struct trace *trace = trace_new(recording, scope, &sink);
    bool is_whole = trace_read_events(trace, error);
    flows_write(&chrome);
    is_whole &= sorter_finish(chrome.flow_steps, is_whole ? error : NULL);
    is_whole = is_whole && trace_read_samples(trace, error);
    is_whole &= chrome_samples_finish(chrome.samples, is_whole ? error : NULL);
    trace_free(trace);
    json_end_array(json);
    json_end_object(json);
    json_finish(json);
    return is_whole;
}
