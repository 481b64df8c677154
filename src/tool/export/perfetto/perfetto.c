/* Exports Perfetto's protobuf trace format, as one packet sequence with interned names and
 * stacks.
 *
 * A slice is a begin and an end, which Perfetto sorts by time and otherwise leaves in the file's
 * order. Where times are equal, ends must therefore come before begins, and an outer zone's begin
 * before an inner one's. Zones arrive inner first, so the begins are held back and written last,
 * in reverse. */
#include <perfetto.pb-c.h>
#include <stdbool.h>

#include "tool/export/convert.h"
#include "tool/export/export.h"
#include "tool/export/messages.h"
#include "tool/export/spool.h"
#include "tool/export/trace.h"
#include "tool/recording/model.h"

/* Writes what packets refer to by number, the first time that it is needed.
 *
 * An interning id (iid) is its object's index plus 1. A Perfetto frame is one address with its
 * inlined calls: see tool/export/convert.h. */

enum {
    SEQUENCE_BEGINS = 1,
    SEQUENCE_USES_INTERNING = 2,
};

struct interning {
    struct message_stream *messages;
    GHashTable *written; /* a set of the model's objects */
    GPtrArray *places;   /* for each frame written, a stack that ends in it */
};

/* All packets are of one sequence. */
static Perfetto__Packet packet_make(uint32_t sequence_flags)
{
    Perfetto__Packet packet = PERFETTO__PACKET__INIT;
    packet.sequence_id = 1;
    packet.has_sequence_flags = sequence_flags != 0;
    packet.sequence_flags = sequence_flags;
    return packet;
}

static void packet_write(struct message_stream *messages, Perfetto__Packet *packet)
{
    Perfetto__Trace trace = PERFETTO__TRACE__INIT;
    trace.packet = packet;
    message_write(messages, &trace.base);
}

static struct interning *interning_new(struct message_stream *messages)
{
    struct interning *interning = g_new(struct interning, 1);
    *interning = (struct interning){messages, g_hash_table_new(NULL, NULL), g_ptr_array_new()};
    Perfetto__Packet first = packet_make(SEQUENCE_BEGINS);
    packet_write(messages, &first);
    return interning;
}

static bool is_new(struct interning *interning, const void *object)
{
    return g_hash_table_add(interning->written, (void *)object);
}

static void data_write(struct interning *interning, Perfetto__InternedData *data)
{
    Perfetto__Packet packet = packet_make(SEQUENCE_USES_INTERNING);
    packet.interned_data = data;
    packet_write(interning->messages, &packet);
}

static Perfetto__Text text_make(uint64_t iid, const char *text)
{
    Perfetto__Text message = PERFETTO__TEXT__INIT;
    message.iid = iid;
    message.text = (ProtobufCBinaryData){strlen(text), (uint8_t *)text};
    return message;
}

/* The intern_ functions return an iid. A site's iid serves for both its name and its source
 * location. */
static uint64_t intern_category(struct interning *interning, const struct category *category)
{
    uint64_t iid = category->index + 1;
    if (!is_new(interning, category))
        return iid;
    Perfetto__Text name = text_make(iid, category->name);
    Perfetto__InternedData data = PERFETTO__INTERNED_DATA__INIT;
    data.category = &name;
    data_write(interning, &data);
    return iid;
}

static uint64_t intern_site(struct interning *interning, const struct site *site)
{
    uint64_t iid = site->index + 1;
    if (!is_new(interning, site))
        return iid;
    Perfetto__Text name = text_make(iid, site->name);
    Perfetto__SourceLocation location = PERFETTO__SOURCE_LOCATION__INIT;
    location.iid = iid;
    location.file = (char *)site->file;
    location.line = site->line;
    Perfetto__InternedData data = PERFETTO__INTERNED_DATA__INIT;
    data.event_name = &name;
    data.source_location = &location;
    data_write(interning, &data);
    return iid;
}

/* Perfetto puts a slash before the path of a mapping. */
static const char *relative_path(const struct module *module)
{
    return module ? module->path + (module->path[0] == '/') : "[none]";
}

/* Symbols find their mapping only if it has a build id, so one without gets a single 0. */
static GByteArray *build_id_new(const struct module *module)
{
    GByteArray *bytes = g_byte_array_new();
    for (const char *at = module && *module->build_id ? module->build_id : "00"; at[0] && at[1];
         at += 2) {
        uint8_t byte = g_ascii_xdigit_value(at[0]) * 16 + g_ascii_xdigit_value(at[1]);
        g_byte_array_append(bytes, &byte, 1);
    }
    return bytes;
}

/* The first iid is for frames that have no module. */
static uint64_t intern_module(struct interning *interning, const struct module *module)
{
    uint64_t iid = module ? module->index + 2 : 1;
    if (!is_new(interning, module))
        return iid;
    g_autoptr(GByteArray) bytes = build_id_new(module);
    Perfetto__Text build_id = text_make(iid, "");
    build_id.text = (ProtobufCBinaryData){bytes->len, bytes->data};
    Perfetto__Text path = text_make(iid, relative_path(module));
    Perfetto__Mapping mapping = PERFETTO__MAPPING__INIT;
    mapping.iid = mapping.build_id_iid = mapping.path_iid = iid;
    Perfetto__InternedData data = PERFETTO__INTERNED_DATA__INIT;
    data.build_id = &build_id;
    data.mapping_path = &path;
    data.mapping = &mapping;
    data_write(interning, &data);
    return iid;
}

static uint64_t intern_place(struct interning *interning, const GPtrArray *place,
                             const struct stack *stack)
{
    const struct frame *first = place->pdata[0];
    uint64_t iid = first->index + 1;
    if (!is_new(interning, first))
        return iid;
    const struct function *function =
        ((const struct frame *)place->pdata[place->len - 1])->function;
    Perfetto__Text name = text_make(function->index + 1, function->name);
    Perfetto__Frame frame = PERFETTO__FRAME__INIT;
    frame.iid = iid;
    frame.function_name_iid = name.iid;
    frame.mapping_iid = intern_module(interning, function->module);
    frame.address = first->address;
    Perfetto__InternedData data = PERFETTO__INTERNED_DATA__INIT;
    data.function_name = is_new(interning, function) ? &name : NULL;
    data.frame = &frame;
    data_write(interning, &data);
    if (function->module)
        g_ptr_array_add(interning->places, (void *)stack);
    return iid;
}

static uint64_t intern_stack(struct interning *interning, const struct stack *stack)
{
    uint64_t iid = stack->index + 1;
    if (!is_new(interning, stack))
        return iid;
    g_autofree uint64_t *frames = g_new(uint64_t, stack->depth);
    g_autoptr(GPtrArray) place = g_ptr_array_new();
    Perfetto__Callstack callstack = PERFETTO__CALLSTACK__INIT;
    callstack.iid = iid;
    callstack.frame_iids = frames + stack->depth;
    for (const struct stack *rest = stack; place_next(&rest, place); stack = rest) {
        *--callstack.frame_iids = intern_place(interning, place, stack);
        callstack.n_frame_iids++;
    }
    Perfetto__InternedData data = PERFETTO__INTERNED_DATA__INIT;
    data.callstack = &callstack;
    data_write(interning, &data);
    return iid;
}

static void symbols_write(struct interning *interning, const GPtrArray *place)
{
    g_autofree Perfetto__Line *lines = g_new(Perfetto__Line, place->len);
    g_autofree Perfetto__Line **list = g_new(Perfetto__Line *, place->len);
    for (guint i = 0; i < place->len; i++) {
        const struct frame *frame = place->pdata[i];
        list[i] = &lines[i];
        perfetto__line__init(&lines[i]);
        lines[i].function = (char *)frame->function->name;
        lines[i].file = (char *)frame->file;
        lines[i].line = frame->line;
    }
    const struct frame *real = place->pdata[place->len - 1];
    Perfetto__AddressSymbols address = PERFETTO__ADDRESS_SYMBOLS__INIT;
    address.address = real->address;
    address.n_lines = place->len;
    address.lines = list;

    g_autofree char *path = g_strconcat("/", relative_path(real->function->module), NULL);
    g_autoptr(GByteArray) build_id = build_id_new(real->function->module);
    Perfetto__ModuleSymbols symbols = PERFETTO__MODULE_SYMBOLS__INIT;
    symbols.path = path;
    symbols.build_id = (ProtobufCBinaryData){build_id->len, build_id->data};
    symbols.symbols = &address;
    Perfetto__Packet packet = packet_make(0);
    packet.module_symbols = &symbols;
    packet_write(interning->messages, &packet);
}

/* A packet without a time is read at the latest time so far, and symbols must follow their frames.
 */
/* Writes the files, lines and inlined calls of all frames, and frees the rest. */
static void interning_finish(struct interning *interning)
{
    g_autoptr(GPtrArray) place = g_ptr_array_new();
    for (guint i = 0; i < interning->places->len; i++) {
        const struct stack *stack = interning->places->pdata[i];
        place_next(&stack, place);
        symbols_write(interning, place);
    }
    g_ptr_array_unref(interning->places);
    g_hash_table_unref(interning->written);
    g_free(interning);
}

/* Tracks, slices, counters and samples as packets. */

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
