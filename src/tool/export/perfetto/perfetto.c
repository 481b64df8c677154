/* Perfetto's protocol buffers.
 *
 * A slice is a begin and an end, which Perfetto sorts by time and otherwise leaves in the file's
 * order. Where times are equal, ends must therefore come before begins, and an outer zone's begin
 * before an inner one's. Zones arrive inner first, so the begins are held back and written last,
 * in reverse.
 */
#include "tool/export/backlog.h"
#include "tool/export/export.h"
#include "tool/export/perfetto/interning.h"
#include "tool/export/trace/trace.h"

enum {
    BACKLOG_MEMORY_BYTES = 16 << 20,
    UNIT_BYTES = 3,
    CPU_MODE_USER = 2,
};

enum event_type {
    EVENT_BEGIN = 1,
    EVENT_END,
    EVENT_INSTANT,
    EVENT_COUNTER,
};

struct perfetto {
    struct message_stream messages;
    struct interning *interning;
    struct backlog *begins;
};

static void track_write(void *state, const struct track *track)
{
    Perfetto__Process process = PERFETTO__PROCESS__INIT;
    Perfetto__Thread thread = PERFETTO__THREAD__INIT;
    Perfetto__Counter counter = PERFETTO__COUNTER__INIT;
    process.pid = thread.pid = track->pid;
    process.name = thread.name = track->name;
    thread.tid = track->tid;
    counter.has_unit = track->is_bytes;
    counter.unit = UNIT_BYTES;

    Perfetto__TrackDescriptor descriptor = PERFETTO__TRACK_DESCRIPTOR__INIT;
    descriptor.uuid = track->id;
    if (track->kind == TRACK_PROCESS) {
        descriptor.process = &process;
    } else if (track->kind == TRACK_THREAD) {
        descriptor.thread = &thread;
    } else {
        descriptor.name = track->name;
        descriptor.has_parent_uuid = true;
        descriptor.parent_uuid = track->parent->id;
        descriptor.counter = track->kind == TRACK_COUNTER ? &counter : NULL;
    }
    Perfetto__Packet packet = packet_make(0);
    packet.track_descriptor = &descriptor;
    packet_write(&((struct perfetto *)state)->messages, &packet);
}

static Perfetto__Packet timed_packet_make(int64_t time_ns, uint32_t sequence_flags)
{
    Perfetto__Packet packet = packet_make(sequence_flags);
    packet.has_timestamp = true;
    packet.timestamp = time_ns;
    return packet;
}

static Perfetto__TrackEvent event_make(const struct track *track, enum event_type type)
{
    Perfetto__TrackEvent event = PERFETTO__TRACK_EVENT__INIT;
    event.track_uuid = track->id;
    event.type = type;
    return event;
}

static void plain_event_write(struct perfetto *perfetto, Perfetto__TrackEvent *event,
                              int64_t time_ns)
{
    Perfetto__Packet packet = timed_packet_make(time_ns, 0);
    packet.track_event = event;
    packet_write(&perfetto->messages, &packet);
}

static Perfetto__Annotation annotation_make(const struct argument *argument)
{
    const struct value *value = &argument->value;
    Perfetto__Annotation annotation = PERFETTO__ANNOTATION__INIT;
    annotation.name = (char *)argument->key;
    switch (value->kind) {
    case TACHO_VALUE_BOOL:
        annotation.value_case = PERFETTO__ANNOTATION__VALUE_BOOLEAN;
        annotation.boolean = value->natural != 0;
        break;
    case TACHO_VALUE_UINT:
        annotation.value_case = PERFETTO__ANNOTATION__VALUE_NATURAL;
        annotation.natural = value->natural;
        break;
    case TACHO_VALUE_POINTER:
        annotation.value_case = PERFETTO__ANNOTATION__VALUE_POINTER;
        annotation.pointer = value->natural;
        break;
    case TACHO_VALUE_DOUBLE:
        annotation.value_case = PERFETTO__ANNOTATION__VALUE_REAL;
        annotation.real = value->real;
        break;
    case TACHO_VALUE_TEXT:
        annotation.value_case = PERFETTO__ANNOTATION__VALUE_TEXT;
        annotation.text = (char *)value->text;
        break;
    default:
        annotation.value_case = PERFETTO__ANNOTATION__VALUE_INTEGER;
        annotation.integer = value->integer;
    }
    return annotation;
}

static void event_describe(struct interning *interning, Perfetto__TrackEvent *event,
                           const struct slice *slice)
{
    const struct site *site = slice->site;
    if (site) {
        event->has_category_iid = true;
        event->category_iid = intern_category(interning, site->category);
        event->has_source_location_iid = *site->file != '\0';
        event->has_name_iid = slice->name == site->name;
        event->source_location_iid = event->name_iid = intern_site(interning, site);
    } else {
        event->category = TRACE_OWN_CATEGORY;
    }
    event->name = event->has_name_iid ? NULL : (char *)slice->name;
    event->has_flow_id = slice->flow && !slice->ends_flow;
    event->has_terminating_flow_id = slice->flow && slice->ends_flow;
    event->flow_id = event->terminating_flow_id = slice->flow;
}

static void start_write(struct perfetto *perfetto, const struct slice *slice, enum event_type type)
{
    g_autofree Perfetto__Annotation *items = g_new(Perfetto__Annotation, slice->argument_count);
    g_autofree Perfetto__Annotation **list = g_new(Perfetto__Annotation *, slice->argument_count);
    for (size_t i = 0; i < slice->argument_count; i++) {
        items[i] = annotation_make(&slice->arguments[i]);
        list[i] = &items[i];
    }
    Perfetto__TrackEvent event = event_make(slice->track, type);
    event.n_annotations = slice->argument_count;
    event.annotations = list;
    event_describe(perfetto->interning, &event, slice);

    Perfetto__Packet packet = timed_packet_make(slice->start_ns, SEQUENCE_USES_INTERNING);
    packet.track_event = &event;
    if (type == EVENT_INSTANT || slice->is_open_zone) {
        packet_write(&perfetto->messages, &packet);
        return;
    }
    Perfetto__Trace trace = PERFETTO__TRACE__INIT;
    trace.packet = &packet;
    size_t size_bytes = message_pack(&perfetto->messages, &trace.base);
    backlog_prepend(perfetto->begins, perfetto->messages.packed->data, size_bytes);
}

/* To Perfetto an instant is a slice of no length. */
static void slice_write(void *state, const struct slice *slice)
{
    start_write(state, slice, slice->duration_ns > 0 ? EVENT_BEGIN : EVENT_INSTANT);
    if (slice->duration_ns > 0) {
        Perfetto__TrackEvent end = event_make(slice->track, EVENT_END);
        plain_event_write(state, &end, slice->start_ns + slice->duration_ns);
    }
}

static void counter_write(void *state, const struct track *track, int64_t time_ns, double value)
{
    Perfetto__TrackEvent event = event_make(track, EVENT_COUNTER);
    event.has_counter_value = true;
    event.counter_value = value;
    plain_event_write(state, &event, time_ns);
}

static void sample_write(void *state, const struct track *track, int64_t time_ns,
                         const struct stack *stack)
{
    struct perfetto *perfetto = state;
    Perfetto__PerfSample sample = PERFETTO__PERF_SAMPLE__INIT;
    sample.pid = track->pid;
    sample.tid = track->tid;
    sample.cpu_mode = CPU_MODE_USER;
    sample.callstack_iid = intern_stack(perfetto->interning, stack);
    Perfetto__Packet packet = timed_packet_make(time_ns, SEQUENCE_USES_INTERNING);
    packet.perf_sample = &sample;
    packet_write(&perfetto->messages, &packet);
}

bool export_perfetto(struct recording *recording, const struct scope *scope, FILE *stream,
                     GError **error)
{
    struct perfetto perfetto = {message_stream_new(stream),
                                .begins = backlog_new(BACKLOG_MEMORY_BYTES)};
    perfetto.interning = interning_new(&perfetto.messages);
    struct trace_sink sink = {&perfetto, track_write, slice_write, counter_write, sample_write};
    struct trace *trace = trace_new(recording, scope, &sink);
    bool is_whole = trace_read_events(trace, error) &&
                    backlog_write(perfetto.begins, stream, error) &&
                    trace_read_samples(trace, error);
    trace_free(trace);
    interning_finish(perfetto.interning);
    backlog_free(perfetto.begins);
    message_stream_clear(&perfetto.messages);
    return is_whole;
}
