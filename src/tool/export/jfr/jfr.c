/* Exports a recording in the format of Java Flight Recorder (JFR): the event types, and the
 * events of each. */
#include <math.h>
#include <string.h>

#include "tool/analysis/loss_text.h"
#include "tool/analysis/wall.h"
#include "tool/export/convert.h"
#include "tool/export/export.h"
#include "tool/export/jfr/metadata.h"
#include "tool/export/jfr/writer.h"

/* The event types of the export. Those named jdk.* have the fields that JFR's tools look for. */

static const struct jfr_type JFR_EVENT_SAMPLE = {
    "jdk.ExecutionSample", "Method Profiling Sample", "Profiling",
    "One for each sampling period of CPU time",
    JFR_FIELDS(JFR_START_FIELD, {"sampledThread", JFR_THREAD, "Thread"}, JFR_STACK_FIELD,
               {"state", JFR_THREAD_STATE, "Thread State"})};

static const struct jfr_type JFR_EVENT_WAIT = {
    "tacho.Wait", "Off the CPU", "Profiling", NULL,
    JFR_FIELDS(JFR_START_FIELD, JFR_DURATION_FIELD, JFR_THREAD_FIELD, JFR_STACK_FIELD,
               {"state", JFR_NAME, "State"}, {"call", JFR_NAME, "System Call"})};

static const struct jfr_type JFR_EVENT_ZONE = {
    "tacho.Zone", "Zone", "Zones", NULL,
    JFR_FIELDS(JFR_START_FIELD, JFR_DURATION_FIELD, JFR_THREAD_FIELD, {"name", JFR_NAME, "Name"},
               {"category", JFR_NAME, "Category"}, {"context", JFR_UNSIGNED, "Context"},
               {"open", JFR_BOOLEAN, "Had Not Ended"})};

static const struct jfr_type JFR_EVENT_TOTAL = {
    "tacho.Total", "Total", "Zones", "Every call of the whole run, recorded or not",
    JFR_FIELDS(JFR_START_FIELD, {"process", JFR_PROCESS, "Process"}, {"name", JFR_NAME, "Name"},
               {"calls", JFR_LONG, "Calls"}, {"total", JFR_DURATION, "Total"},
               {"max", JFR_DURATION, "Longest"})};

static const struct jfr_type JFR_EVENT_MARKER = {
    "tacho.Marker", "Marker", "Markers", NULL,
    JFR_FIELDS(JFR_START_FIELD, JFR_DURATION_FIELD, JFR_THREAD_FIELD, JFR_STACK_FIELD,
               {"name", JFR_TEXT, "Name"}, {"category", JFR_NAME, "Category"},
               {"context", JFR_UNSIGNED, "Context"}, {"flow", JFR_UNSIGNED, "Flow"},
               {"phase", JFR_NAME, "Phase"})};

static const struct jfr_type JFR_EVENT_TRACK = {
    "tacho.Track", "Track", "Gauges and Counters", NULL,
    JFR_FIELDS(JFR_START_FIELD, JFR_THREAD_FIELD, {"name", JFR_NAME, "Name"})};

static const struct jfr_type JFR_EVENT_THREAD_START = {
    "jdk.ThreadStart", "Thread Start", "Threads", NULL,
    JFR_FIELDS(JFR_START_FIELD, JFR_THREAD_FIELD, JFR_STACK_FIELD,
               {"thread", JFR_THREAD, "New Thread"},
               {"parentThread", JFR_THREAD, "Parent Thread"})};

static const struct jfr_type JFR_EVENT_THREAD_END = {
    "jdk.ThreadEnd", "Thread End", "Threads", NULL,
    JFR_FIELDS(JFR_START_FIELD, JFR_THREAD_FIELD, {"thread", JFR_THREAD, "Thread"})};

static const struct jfr_type JFR_EVENT_FIBER_START = {
    "jdk.VirtualThreadStart", "Fiber Start", "Threads", NULL,
    JFR_FIELDS(JFR_START_FIELD, JFR_THREAD_FIELD, JFR_STACK_FIELD,
               {"javaThreadId", JFR_LONG, "Thread Id"})};

static const struct jfr_type JFR_EVENT_FIBER_END = {
    "jdk.VirtualThreadEnd", "Fiber End", "Threads", NULL,
    JFR_FIELDS(JFR_START_FIELD, JFR_THREAD_FIELD, {"javaThreadId", JFR_LONG, "Thread Id"})};

static const struct jfr_type JFR_EVENT_FIBER_STATE = {
    "tacho.FiberState", "Fiber State", "Threads", NULL,
    JFR_FIELDS(JFR_START_FIELD, JFR_DURATION_FIELD, JFR_THREAD_FIELD, {"state", JFR_NAME, "State"},
               {"carrierThread", JFR_THREAD, "Carrier"})};

static const struct jfr_type JFR_EVENT_THREAD_LOAD = {
    "jdk.ThreadCPULoad", "Thread CPU Load", "Usage", "Shares of one CPU",
    JFR_FIELDS(JFR_START_FIELD, JFR_THREAD_FIELD, {"user", JFR_LOAD, "User Mode CPU Load"},
               {"system", JFR_LOAD, "System Mode CPU Load"})};

static const struct jfr_type JFR_EVENT_PROCESS_USAGE = {
    "tacho.ProcessUsage", "Process Usage", "Usage", "Loads are shares of one CPU",
    JFR_FIELDS(JFR_START_FIELD, JFR_DURATION_FIELD, {"process", JFR_PROCESS, "Process"},
               {"user", JFR_LOAD, "User Mode CPU Load"},
               {"system", JFR_LOAD, "System Mode CPU Load"}, {"resident", JFR_BYTES, "Resident"},
               {"minorFaults", JFR_LONG, "Minor Faults"},
               {"majorFaults", JFR_LONG, "Major Faults"})};

static const struct jfr_type JFR_EVENT_LOSS = {
    "jdk.DataLoss", "Data Loss", "Recording", "Counted in records, not bytes",
    JFR_FIELDS(JFR_START_FIELD, JFR_THREAD_FIELD, {"amount", JFR_LONG, "Records"},
               {"total", JFR_LONG, "Records So Far"}, {"cause", JFR_NAME, "Cause"})};

static const struct jfr_type JFR_EVENT_NOTICE = {
    "tacho.Notice", "Notice", "Recording", NULL,
    JFR_FIELDS(JFR_START_FIELD, {"text", JFR_TEXT, "Text"})};

/* Event types that the recorded program defines: a fixed type, followed by a marker type's fields.
 *
 * A JFR field has one type, while any value can arrive in any of Tacho's. So the declared type and
 * format choose it, and a value that it cannot hold is written as N/A. */

struct jfr_family {
    const struct jfr_type *base;
    const char *prefix; /* of its members' names */
    GHashTable *members;
    GHashTable *names;
};

struct member {
    struct jfr_type type;
    GStringChunk *texts;
};

static void member_free(void *pointer)
{
    struct member *member = pointer;
    g_string_chunk_free(member->texts);
    g_free((void *)member->type.fields);
    g_free(member);
}

static GHashTable *names_new(void)
{
    return g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
}

/* A family must outlive the writer that it is used with. */
static struct jfr_family jfr_family_new(const struct jfr_type *base, const char *prefix)
{
    return (struct jfr_family){base, prefix, g_hash_table_new_full(NULL, NULL, NULL, member_free),
                               names_new()};
}

static void jfr_family_clear(struct jfr_family *family)
{
    g_hash_table_destroy(family->members);
    g_hash_table_destroy(family->names);
}

/* A Java identifier like `text` that is not yet in `names`, which counts how often each was wanted.
 */
static char *identifier_new(GHashTable *names, const char *text)
{
    g_autofree char *wanted = g_strconcat(g_ascii_isalpha(*text) ? "" : "_", text, NULL);
    g_strcanon(wanted, G_CSET_A_2_Z G_CSET_a_2_z G_CSET_DIGITS, '_');
    guint uses = GPOINTER_TO_UINT(g_hash_table_lookup(names, wanted));
    char *name = g_strdup(wanted);
    while (g_hash_table_contains(names, name)) {
        g_free(name);
        name = g_strdup_printf("%s_%u", wanted, ++uses);
    }
    g_hash_table_insert(names, g_strdup(name), GUINT_TO_POINTER(1));
    g_hash_table_insert(names, g_steal_pointer(&wanted), GUINT_TO_POINTER(MAX(uses, 1)));
    return name;
}

/* 0 unless the format is a unit of time. */
static int64_t unit_ns(tacho_format format)
{
    switch (format) {
    case TACHO_FORMAT_SECONDS:
        return 1000000000;
    case TACHO_FORMAT_DURATION:
    case TACHO_FORMAT_TIME:
    case TACHO_FORMAT_MILLISECONDS:
        return 1000000;
    case TACHO_FORMAT_MICROSECONDS:
        return 1000;
    default:
        return format == TACHO_FORMAT_NANOSECONDS;
    }
}

static enum jfr_kind number_kind(const struct field *field)
{
    bool is_real = field->type == TACHO_FIELD_DOUBLE || field->type == TACHO_FIELD_ANY;
    if (unit_ns(field->format) != 0)
        return JFR_DURATION;
    if (field->format == TACHO_FORMAT_PERCENTAGE)
        return JFR_DOUBLE_SHARE;
    if (field->format == TACHO_FORMAT_BYTES)
        return is_real ? JFR_DOUBLE_BYTES : JFR_BYTES;
    if (is_real)
        return JFR_DOUBLE;
    return field->type == TACHO_FIELD_U64 ? JFR_UNSIGNED : JFR_LONG;
}

static enum jfr_kind field_kind(const struct field *field)
{
    switch (field->type) {
    case TACHO_FIELD_BOOL:
        return JFR_BOOLEAN;
    case TACHO_FIELD_POINTER:
        return JFR_ADDRESS;
    case TACHO_FIELD_TIME:
        return JFR_TIME;
    case TACHO_FIELD_DURATION:
        return JFR_DURATION;
    case TACHO_FIELD_TEXT:
    case TACHO_FIELD_TEXT16:
        return JFR_TEXT;
    case TACHO_FIELD_ANY:
        return field->format <= TACHO_FORMAT_UNIQUE_STRING ? JFR_TEXT : number_kind(field);
    default:
        return number_kind(field);
    }
}

static void member_add_fields(struct member *member, const struct jfr_type *base,
                              const struct marker_type *type)
{
    /* Readers give these a meaning in every event. */
    static const char *const RESERVED[] = {"duration", "endTime", "eventType", "stackTrace"};
    g_autoptr(GHashTable) names = names_new();
    for (size_t i = 0; i < G_N_ELEMENTS(RESERVED); i++)
        g_free(identifier_new(names, RESERVED[i]));

    struct jfr_field *fields = g_new(struct jfr_field, base->field_count + type->field_count);
    for (size_t i = 0; i < base->field_count; i++) {
        fields[i] = base->fields[i];
        g_hash_table_insert(names, g_strdup(fields[i].name), GUINT_TO_POINTER(1));
    }
    for (size_t i = 0; i < type->field_count; i++) {
        const struct field *field = &type->fields[i];
        g_autofree char *name = identifier_new(names, field->key);
        fields[base->field_count + i] = (struct jfr_field){
            g_string_chunk_insert(member->texts, name), field_kind(field), field->label};
    }
    member->type.fields = fields;
    member->type.field_count = base->field_count + type->field_count;
}

static const char *member_describe(struct member *member, const struct marker_type *type)
{
    g_autoptr(GString) text = g_string_new(type->description);
    for (uint32_t i = 0; i < type->row_count; i++)
        g_string_append_printf(text, "%s%s: %s", text->len > 0 ? "; " : "", type->rows[i].label,
                               type->rows[i].text);
    return text->len > 0 ? g_string_chunk_insert(member->texts, text->str) : NULL;
}

static struct member *member_new(struct jfr_family *family, const struct marker_type *type,
                                 const char *label)
{
    static const char OWN[] = "tacho.";
    g_autofree char *identifier =
        identifier_new(family->names, g_str_has_prefix(label, OWN) ? label + strlen(OWN) : label);
    g_autofree char *name = g_strconcat(family->prefix, identifier, NULL);

    struct member *member = g_new(struct member, 1);
    member->texts = g_string_chunk_new(256);
    member->type = (struct jfr_type){
        .name = g_string_chunk_insert(member->texts, name),
        .label = label,
        .category = family->base->category,
        .description = member_describe(member, type),
    };
    member_add_fields(member, family->base, type);
    return member;
}

/* A long double holds every integer of 64 bits exactly. */
static long double value_number(const struct value *value)
{
    switch (value->kind) {
    case TACHO_VALUE_INT:
    case TACHO_VALUE_TIME:
    case TACHO_VALUE_DURATION:
        return value->integer;
    case TACHO_VALUE_UINT:
    case TACHO_VALUE_BOOL:
    case TACHO_VALUE_POINTER:
        return value->natural;
    case TACHO_VALUE_DOUBLE:
        return value->real;
    default:
        return NAN;
    }
}

static int64_t value_integer(const struct value *value, enum jfr_kind kind, tacho_format format)
{
    long double number = value_number(value);
    if (kind == JFR_BOOLEAN)
        return number > 0 || number < 0;
    if (kind == JFR_UNSIGNED || kind == JFR_ADDRESS)
        return number >= 0 && number <= UINT64_MAX ? (int64_t)(uint64_t)number : JFR_NO_INTEGER;
    if (kind == JFR_DURATION && value->kind != TACHO_VALUE_DURATION &&
        value->kind != TACHO_VALUE_TIME)
        number *= MAX(unit_ns(format), 1);
    return number >= INT64_MIN && number <= INT64_MAX ? llroundl(number) : JFR_NO_INTEGER;
}

/* Text that it has to make is left in `made`. */
static union jfr_value value_convert(const struct value *value, enum jfr_kind kind,
                                     tacho_format format, char **made)
{
    if (kind <= JFR_ADDRESS)
        return (union jfr_value){.integer = value_integer(value, kind, format)};
    if (kind != JFR_TEXT)
        return (union jfr_value){.real = (double)value_number(value)};
    if (value->kind == TACHO_VALUE_TEXT)
        return (union jfr_value){.text = value->text};
    *made = value->kind == TACHO_VALUE_NULL ? NULL : value_text_new(value);
    return (union jfr_value){.text = *made};
}

static const struct jfr_type *family_find(struct jfr_family *family, const struct marker_type *type,
                                          const struct site *track)
{
    const void *key = track ? (const void *)track : type;
    struct member *member = g_hash_table_lookup(family->members, key);
    if (!member) {
        member = member_new(family, type, track ? track->name : type->name);
        g_hash_table_insert(family->members, (void *)key, member);
    }
    return &member->type;
}

/* Writes `values` for the base type's fields, then the payload. There is one event type for each
 * marker type; or, if `track` is not NULL, for each track. */
static void jfr_family_write(struct jfr_family *family, struct jfr_writer *writer,
                             const union jfr_value *values, const struct payload *payload,
                             const struct site *track)
{
    size_t base_count = family->base->field_count;
    if (!payload->type) {
        jfr_write(writer, family->base, values, base_count);
        return;
    }
    const struct jfr_type *type = family_find(family, payload->type, track);
    g_autofree union jfr_value *all = g_new(union jfr_value, type->field_count);
    g_autofree char **made = g_new0(char *, payload->type->field_count);
    memcpy(all, values, base_count * sizeof *values);
    for (size_t i = 0; i < payload->type->field_count; i++)
        all[base_count + i] = value_convert(&payload->values[i], type->fields[base_count + i].kind,
                                            payload->type->fields[i].format, &made[i]);
    jfr_write(writer, type, all, type->field_count);
    for (size_t i = 0; i < payload->type->field_count; i++)
        g_free(made[i]);
}

/* Turning the recording into events. */

struct converter {
    struct jfr_writer *writer;
    struct period_counter periods;
    struct jfr_family zones;
    struct jfr_family markers;
    struct jfr_family tracks;
};

static union jfr_value id_value(uint64_t id)
{
    return (union jfr_value){.integer = (int64_t)id};
}

static void add_sample(void *state, const struct sample_event *sample)
{
    struct converter *converter = state;
    if (sample->state != SAMPLE_CPU) {
        const char *name =
            sample->state == SAMPLE_WAIT ? wait_kind_name(wait_kind_of(sample)) : "runnable";
        JFR_WRITE(converter->writer, JFR_EVENT_WAIT, {sample->time_ns}, id_value(sample->weight_ns),
                  {.thread = sample->thread}, {.stack = sample->stack}, {.text = name},
                  {.text = sample->call});
        return;
    }
    for (uint64_t left = period_counter_add(&converter->periods, sample); left > 0; left--)
        JFR_WRITE(converter->writer, JFR_EVENT_SAMPLE, {sample->time_ns},
                  {.thread = sample->thread}, {.stack = sample->stack}, {.text = "STATE_RUNNABLE"});
}

static void add_zone(void *state, const struct zone_event *zone)
{
    struct converter *converter = state;
    const union jfr_value values[] = {
        {zone->start_ns},
        {zone->duration_ns},
        {.thread = zone->thread},
        {.text = zone->site->name},
        {.text = zone->site->category->name},
        id_value(zone->context),
        {zone->is_open},
    };
    jfr_family_write(&converter->zones, converter->writer, values, &zone->payload, NULL);
}

static void add_marker(void *state, const struct marker_event *marker)
{
    static const char *const PHASES[] = {[MARKER_INSTANT] = "instant",
                                         [MARKER_INTERVAL] = "interval",
                                         [MARKER_UNENDED] = "not ended",
                                         [MARKER_UNSTARTED] = "start not seen"};
    struct converter *converter = state;
    const union jfr_value values[] = {
        {marker->start_ns},        {marker->duration_ns},  {.thread = marker->thread},
        {.stack = marker->stack},  {.text = marker->name}, {.text = marker->site->category->name},
        id_value(marker->context), id_value(marker->flow), {.text = PHASES[marker->phase]},
    };
    jfr_family_write(&converter->markers, converter->writer, values, &marker->payload, NULL);
}

static void add_counter(void *state, const struct counter_event *counter)
{
    struct converter *converter = state;
    const struct site *site = counter->site;
    const union jfr_value values[] = {
        {counter->time_ns}, {.thread = counter->thread}, {.text = site->name}};
    const struct value level = {TACHO_VALUE_DOUBLE, .real = counter->value};
    bool is_described = site->type && site->type->field_count == 1;
    jfr_family_write(&converter->tracks, converter->writer, values,
                     &(struct payload){is_described ? site->type : NULL, &level}, site);
}

static void add_usage(void *state, const struct usage_event *reading)
{
    struct jfr_writer *writer = ((struct converter *)state)->writer;
    const uint64_t *of = reading->of;
    int64_t period_ns = (int64_t)CLAMP(of[USAGE_PERIOD_NS], 1, INT64_MAX / 2);
    double user = (double)of[USAGE_USER_NS] / (double)period_ns;
    double system = (double)of[USAGE_SYSTEM_NS] / (double)period_ns;
    if (reading->thread)
        JFR_WRITE(writer, JFR_EVENT_THREAD_LOAD, {reading->time_ns}, {.thread = reading->thread},
                  {.real = user}, {.real = system});
    else
        JFR_WRITE(writer, JFR_EVENT_PROCESS_USAGE, {reading->time_ns - period_ns}, {period_ns},
                  {.process = reading->process}, {.real = user}, {.real = system},
                  {(int64_t)of[USAGE_RESIDENT_BYTES] ?: JFR_NO_INTEGER},
                  id_value(of[USAGE_MINOR_FAULTS]), id_value(of[USAGE_MAJOR_FAULTS]));
}

static void add_stretch(void *state, const struct fiber_event *stretch)
{
    JFR_WRITE(((struct converter *)state)->writer, JFR_EVENT_FIBER_STATE, {stretch->start_ns},
              {stretch->duration_ns}, {.thread = stretch->thread},
              {.text = stretch->is_parked ? "parked" : "running"}, {.thread = stretch->carrier});
}

static bool is_within(const struct scope *scope, int64_t time_ns)
{
    return time_ns >= scope->filter.from_ns && time_ns <= scope->filter.to_ns;
}

static void add_start(struct jfr_writer *writer, const struct thread *thread)
{
    if (thread->is_fiber)
        JFR_WRITE(writer, JFR_EVENT_FIBER_START, {thread->start_ns}, {.thread = thread},
                  {.stack = thread->creating_stack}, id_value(thread->id));
    else
        JFR_WRITE(writer, JFR_EVENT_THREAD_START, {thread->start_ns}, {.thread = thread},
                  {.stack = thread->creating_stack}, {.thread = thread},
                  {.thread = thread->parent});
}

static void add_end(struct jfr_writer *writer, const struct thread *thread)
{
    if (thread->is_fiber && thread->fiber_status == FIBER_ENDED)
        JFR_WRITE(writer, JFR_EVENT_FIBER_END, {thread->end_ns}, {.thread = thread},
                  id_value(thread->id));
    else if (!thread->is_fiber &&
             (thread->end_ns < thread->process->end_ns || thread->process->fate != FATE_RUNNING))
        JFR_WRITE(writer, JFR_EVENT_THREAD_END, {thread->end_ns}, {.thread = thread},
                  {.thread = thread});
}

static void add_lives(struct jfr_writer *writer, const struct recording *recording,
                      const struct scope *scope)
{
    for (guint i = 0; i < recording->threads->len; i++) {
        const struct thread *thread = recording->threads->pdata[i];
        if (scope_has_thread(scope, thread) && is_within(scope, thread->start_ns))
            add_start(writer, thread);
        if (scope_has_thread(scope, thread) && is_within(scope, thread->end_ns))
            add_end(writer, thread);
    }
}

static void add_totals(struct jfr_writer *writer, const struct recording *recording,
                       const struct scope *scope)
{
    for (guint i = 0; i < recording->totals->len && scope_is_whole_processes(scope); i++) {
        const struct site_total *total = recording->totals->pdata[i];
        if (total->site->kind != SITE_MARKER && scope_has_process(scope, total->process))
            JFR_WRITE(writer, JFR_EVENT_TOTAL, {total->process->end_ns},
                      {.process = total->process}, {.text = total->site->name},
                      id_value(total->calls), id_value(total->total_ns), id_value(total->max_ns));
    }
}

static void add_gaps(struct jfr_writer *writer, const struct recording *recording,
                     const struct scope *scope)
{
    for (guint i = 0; i < recording->losses->len; i++) {
        const struct loss *loss = recording->losses->pdata[i];
        for (uint32_t at = 0; at < loss->step_count && scope_has_loss(scope, loss); at++) {
            const struct loss_step *step = &loss->steps[at];
            JFR_WRITE(writer, JFR_EVENT_LOSS,
                      {CLAMP(step->time_ns, jfr_start_ns(writer), jfr_end_ns(writer))},
                      {.thread = loss->thread}, id_value(step->records), id_value(step->total),
                      {.text = loss_cause_name(loss->cause)});
        }
    }
    for (guint i = 0; i < recording->notices->len; i++)
        JFR_WRITE(writer, JFR_EVENT_NOTICE, {jfr_start_ns(writer)},
                  {.text = recording->notices->pdata[i]});
}

bool export_jfr(struct recording *recording, const struct scope *scope, FILE *stream,
                GError **error)
{
    struct converter converter = {
        .writer = jfr_writer_new(recording, &scope->filter, stream),
        .periods = period_counter_new(recording),
        .zones = jfr_family_new(&JFR_EVENT_ZONE, "tacho.zone."),
        .markers = jfr_family_new(&JFR_EVENT_MARKER, "tacho.marker."),
        .tracks = jfr_family_new(&JFR_EVENT_TRACK, "tacho.track."),
    };
    struct visitor visitor = {.state = &converter,
                              .zone = add_zone,
                              .marker = add_marker,
                              .sample = add_sample,
                              .counter = add_counter,
                              .usage = add_usage,
                              .fiber = add_stretch,
                              .takes_passing_stacks = true};
    bool is_read = recording_read(recording, &scope->filter, &visitor, error);
    add_lives(converter.writer, recording, scope);
    add_totals(converter.writer, recording, scope);
    add_gaps(converter.writer, recording, scope);
    jfr_writer_finish(converter.writer);

    period_counter_clear(&converter.periods);
    jfr_family_clear(&converter.zones);
    jfr_family_clear(&converter.markers);
    jfr_family_clear(&converter.tracks);
    return is_read;
}
