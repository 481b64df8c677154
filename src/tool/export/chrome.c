/* Chrome's trace events. The format has no tracks but threads, so each lane is a thread too. */
#include "tool/export/convert.h"
#include "tool/export/export.h"
#include "tool/export/trace.h"
#include "tool/util/json.h"

#include <inttypes.h>
#include <math.h>

enum {
    US_DIGITS = 3
};

struct flow_step {
    uint64_t flow;
    int64_t time_ns;
    uint32_t pid;
    uint32_t tid : 31;
    uint32_t is_end : 1;
};

struct chrome {
    struct json *json;
    GArray *flow_steps; /* which one starts its flow is known only at the end */
};

static void put_time(struct json *json, const char *key, int64_t time_ns)
{
    json_key(json, key);
    json_decimal(json, time_ns, US_DIGITS);
}

static void event_begin(struct json *json, const char *phase, const char *name, uint32_t pid,
                        uint32_t tid)
{
    json_begin_object(json);
    json_put_string(json, "ph", phase);
    json_put_string(json, "name", name);
    json_put_uint(json, "pid", pid);
    json_put_uint(json, "tid", tid);
}

static void metadata_begin(struct json *json, const struct track *track, const char *name)
{
    event_begin(json, "M", name, track->pid, track->tid);
    json_put_object(json, "args");
}

static void arguments_end(struct json *json)
{
    json_end_object(json);
    json_end_object(json);
}

static void track_write(void *state, const struct track *track)
{
    struct json *json = ((struct chrome *)state)->json;
    if (track->kind == TRACK_COUNTER)
        return;
    metadata_begin(json, track, track->kind == TRACK_PROCESS ? "process_name" : "thread_name");
    json_put_string(json, "name", track->name);
    arguments_end(json);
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

static void slice_write(void *state, const struct slice *slice)
{
    struct chrome *chrome = state;
    struct json *json = chrome->json;
    const struct track *track = slice->track;
    event_begin(json, slice->is_instant ? "i" : "X", slice->name, track->pid, track->tid);
    json_put_string(json, "cat", slice->site ? slice->site->category->name : TRACE_OWN_CATEGORY);
    put_time(json, "ts", slice->start_ns);
    if (slice->is_instant)
        json_put_string(json, "s", "t");
    else
        put_time(json, "dur", slice->duration_ns);
    if (slice->argument_count > 0) {
        json_put_object(json, "args");
        for (size_t i = 0; i < slice->argument_count; i++)
            argument_put(json, &slice->arguments[i]);
        json_end_object(json);
    }
    json_end_object(json);

    if (slice->flow) {
        struct flow_step step = {slice->flow, slice->start_ns, track->pid, track->tid,
                                 slice->ends_flow};
        g_array_append_val(chrome->flow_steps, step);
    }
}

static void counter_write(void *state, const struct track *track, int64_t time_ns, double value)
{
    struct json *json = ((struct chrome *)state)->json;
    event_begin(json, "C", track->name, track->pid, track->pid);
    put_time(json, "ts", time_ns);
    json_put_object(json, "args");
    json_put_double(json, "value", value);
    arguments_end(json);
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
    event_begin(json, phase, "flow", step->pid, step->tid);
    json_put_string(json, "cat", TRACE_OWN_CATEGORY);
    put_time(json, "ts", step->time_ns);
    json_put_uint(json, "id", id);
    json_put_string(json, "bp", "e");
    json_end_object(json);
}

/* A flow of one step links nothing, and is left out. */
static void flows_write(struct chrome *chrome)
{
    g_array_sort(chrome->flow_steps, compare_steps);
    const struct flow_step *steps = (const struct flow_step *)chrome->flow_steps->data;
    uint64_t id = 0;
    bool is_started = false;
    for (guint i = 0, count = chrome->flow_steps->len; i < count; i++) {
        bool continues = !steps[i].is_end && i + 1 < count && steps[i + 1].flow == steps[i].flow;
        if (is_started)
            flow_step_write(chrome->json, &steps[i], continues ? "t" : "f", id);
        else if (continues)
            flow_step_write(chrome->json, &steps[i], "s", ++id);
        is_started = continues;
    }
}

static const struct stack *past_zones(const struct stack *stack)
{
    while (stack && stack->frame->function->kind == FUNCTION_ZONE)
        stack = stack->caller;
    return stack;
}

struct stack_id {
    char text[12];
};

static struct stack_id stack_id(const struct stack *stack)
{
    struct stack_id id;
    g_snprintf(id.text, sizeof id.text, "%" PRIu32, stack->index);
    return id;
}

static void sample_write(void *state, const struct track *track, int64_t time_ns,
                         const struct stack *stack)
{
    struct json *json = ((struct chrome *)state)->json;
    json_begin_object(json);
    json_put_string(json, "name", "cpu");
    json_put_uint(json, "pid", track->pid);
    json_put_uint(json, "tid", track->tid);
    put_time(json, "ts", time_ns);
    json_put_string(json, "sf", stack_id(past_zones(stack)).text);
    json_put_uint(json, "weight", 1);
    json_end_object(json);
}

static void stack_frames_put(struct json *json, const struct recording *recording)
{
    json_put_object(json, "stackFrames");
    for (guint i = 0; i < recording->stacks->len; i++) {
        const struct stack *stack = recording->stacks->pdata[i];
        const struct function *function = stack->frame->function;
        if (function->kind == FUNCTION_ZONE)
            continue;
        json_put_object(json, stack_id(stack).text);
        json_put_string(json, "name", function->name);
        json_put_string(json, "category", function->module ? function->module->name : "");
        const struct stack *caller = past_zones(stack->caller);
        if (caller)
            json_put_string(json, "parent", stack_id(caller).text);
        json_end_object(json);
    }
    json_end_object(json);
}

bool export_chrome(struct recording *recording, const struct scope *scope, FILE *stream,
                   GError **error)
{
    struct json *json = json_new(stream, JSON_COMPACT);
    g_autoptr(GArray) flow_steps = g_array_new(false, false, sizeof(struct flow_step));
    struct chrome chrome = {json, flow_steps};
    struct trace_sink sink = {&chrome, track_write, slice_write, counter_write, sample_write};

    json_begin_object(json);
    json_put_array(json, "traceEvents");
    struct trace *trace = trace_new(recording, scope, &sink);
    bool is_read = trace_read_events(trace, error);
    flows_write(&chrome);
    json_end_array(json);

    json_put_array(json, "samples");
    is_read = is_read && trace_read_samples(trace, error);
    json_end_array(json);
    trace_free(trace);
    stack_frames_put(json, recording);
    json_end_object(json);
    json_finish(json);
    return is_read;
}
