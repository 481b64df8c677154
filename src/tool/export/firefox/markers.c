/* Everything here becomes a marker_event first. A row holds all of a plain zone or mark, and
 * whatever else a marker has goes in its payload. */
#include "tool/export/firefox/markers.h"

#include <inttypes.h>

enum phase {
    PHASE_INSTANT = 0,
    PHASE_INTERVAL = 1,
    PHASE_END = 3
};

#define OWN_TYPE(type_name, label, ...)                                                        \
    {                                                                                          \
        .name = type_name, .chart_label = label, .tooltip_label = label, .table_label = label, \
        __VA_ARGS__                                                                            \
    }
#define EVERYWHERE (TACHO_LOCATION_CHART | TACHO_LOCATION_TABLE | TACHO_LOCATION_OVERVIEW)

static const struct marker_type zone_type =
    OWN_TYPE("Zone", "", .description = "", .locations = EVERYWHERE);
static const struct marker_type mark_type =
    OWN_TYPE("Mark", "", .description = "", .locations = EVERYWHERE);
static const struct marker_type context_type =
    OWN_TYPE("Context", "{marker.data.context}", .description = "Samples that have this context",
             .locations = TACHO_LOCATION_CHART | TACHO_LOCATION_TABLE);
#define FIBER_TYPE(type_name, field)                                                     \
    OWN_TYPE(type_name, "{name}", .description = "",                                     \
             .locations = TACHO_LOCATION_CHART | TACHO_LOCATION_TABLE, .field_count = 1, \
             .fields = &(field))
static const struct field carrier_field = {
    .key = "name", .label = "Carrier", .format = TACHO_FORMAT_UNIQUE_STRING, .is_searchable = true};
static const struct field fiber_field = {
    .key = "name", .label = "Fiber", .format = TACHO_FORMAT_UNIQUE_STRING, .is_searchable = true};
static const struct marker_type running_type = FIBER_TYPE("Running", carrier_field);
static const struct marker_type carrying_type = FIBER_TYPE("Fiber", fiber_field);
static const struct marker_type parked_type =
    OWN_TYPE("Parked", "", .description = "The fiber was on no thread",
             .locations = TACHO_LOCATION_CHART | TACHO_LOCATION_TABLE);
static const struct field warning_field = {.key = "text", .label = "Warning"};
static const struct marker_type warning_type =
    OWN_TYPE("Warning", "{text}", .description = "", .locations = EVERYWHERE, .field_count = 1,
             .fields = &warning_field);

struct marker_row {
    int64_t start_ns;
    int64_t end_ns;
    int32_t name;
    int32_t category;
    int32_t schema; /* NO_INDEX if the payload names its type */
    int32_t source; /* a string's index, or NO_INDEX */
    int32_t phase;
    bool has_payload;
};

struct site_strings {
    int32_t name;
    int32_t source;
};

/* The viewer would give markers of this name a track of screenshots. */
static int32_t name_index(struct strings *strings, const char *name)
{
    return strings_index(
        strings, g_str_equal(name, "CompositorScreenshot") ? "CompositorScreenshot_2" : name);
}

struct markers markers_new(const struct recording *recording, struct strings *strings,
                           const struct categories *categories, const struct ids *ids,
                           size_t memory_bytes)
{
    struct markers markers = {
        .rows = spool_new(recording->threads->len, sizeof(struct marker_row), memory_bytes),
        .payloads = payloads_new(recording->threads->len, memory_bytes),
        .schemas = schemas_new(),
        .site_strings = g_new(struct site_strings, recording->sites->len),
        .strings = strings,
        .ids = ids,
        .warning_category = categories_warning_index(categories),
    };
    for (guint i = 0; i < recording->sites->len; i++) {
        const struct site *site = recording->sites->pdata[i];
        g_autofree char *source = g_strdup_printf("%s:%u", site->file, site->line);
        markers.site_strings[i].name = name_index(strings, site->name);
        markers.site_strings[i].source = *site->file ? strings_index(strings, source) : NO_INDEX;
    }
    return markers;
}

void markers_clear(struct markers *markers)
{
    spool_free(markers->rows);
    payloads_clear(&markers->payloads);
    schemas_clear(&markers->schemas);
    g_free(markers->site_strings);
}

static struct schema *add_values(struct markers *markers, const struct payload *payload)
{
    struct value converted[2 * TRACE_EVENT_MAX_ARGUMENTS];
    bool is_converted = type_is_trace_event(payload->type);
    struct schema *schema = is_converted
                                ? trace_event_convert(&markers->schemas, payload, converted)
                                : schemas_find(&markers->schemas, payload->type);
    uint32_t count = payload->type->field_count * (is_converted ? 2 : 1);
    const struct value *values = is_converted ? converted : payload->values;
    for (uint32_t i = 0; i < count; i++) {
        schema_note_value(schema, i, &values[i]);
        value_add(&markers->payloads, markers->strings, schema->keys->pdata[i],
                  &schema->type->fields[i], &values[i]);
    }
    return schema;
}

static void add_extra_string(struct markers *markers, struct schema *schema, enum extra extra,
                             const char *text)
{
    payload_add_int(&markers->payloads, schema_use_extra(schema, extra),
                    strings_index(markers->strings, text));
}

/* The viewer's flow ids hold across processes and Tacho's do not, so they include the pid. */
static void add_flow(struct markers *markers, struct schema *schema,
                     const struct marker_event *marker)
{
    const char *pid = markers->ids->pids->pdata[marker->thread->process->index];
    g_autofree char *id = g_strdup_printf("%016" PRIx64 "@%s", marker->flow, pid);
    add_extra_string(markers, schema, marker->ends_flow ? EXTRA_FLOW_END : EXTRA_FLOW, id);
}

static void add_stack(struct markers *markers, const struct marker_event *marker)
{
    struct payloads *payloads = &markers->payloads;
    const struct thread *thread = marker->stack_thread ? marker->stack_thread : marker->thread;
    payload_add_object(payloads, "cause");
    const char *tid = markers->ids->tids->pdata[thread->index];
    if (thread->is_fiber)
        payload_add_text(payloads, "tid", tid);
    else
        payload_add_double(payloads, "tid", g_ascii_strtod(tid, NULL));
    payload_add_ms(payloads, "time", marker->stack_ns);
    payload_add_int(payloads, "stack", marker->stack->index);
    payload_end_object(payloads);
}

static void add_extras(struct markers *markers, struct schema *schema,
                       const struct marker_event *marker)
{
    if (marker->phase == MARKER_UNENDED)
        payload_add_bool(&markers->payloads, schema_use_extra(schema, EXTRA_UNENDED), true);
    if (marker->phase == MARKER_UNSTARTED)
        payload_add_bool(&markers->payloads, schema_use_extra(schema, EXTRA_UNSTARTED), true);
    if (marker->context) {
        g_autofree char *context = g_strdup_printf("%" PRIu64, marker->context);
        payload_add_text(&markers->payloads, schema_use_extra(schema, EXTRA_CONTEXT), context);
    }
    if (marker->flow)
        add_flow(markers, schema, marker);
    if (marker->site && *marker->site->subcategory)
        add_extra_string(markers, schema, EXTRA_SUBCATEGORY, marker->site->subcategory);
    if (marker->stack)
        add_stack(markers, marker);
}

/* An unended zone is written as an interval too. The format's start-only marker would stretch to
 * the thread's last event and not to its end, and could be paired with an end that came before
 * it. */
static enum phase phase_choose(enum marker_phase phase)
{
    if (phase == MARKER_INSTANT)
        return PHASE_INSTANT;
    return phase == MARKER_UNSTARTED ? PHASE_END : PHASE_INTERVAL;
}

/* The marker has a type. `category` counts if it has no site. */
static struct schema *add_row(struct markers *markers, const struct marker_event *marker,
                              int32_t category)
{
    payload_begin(&markers->payloads, marker->thread->index);
    struct schema *schema = add_values(markers, &marker->payload);
    add_extras(markers, schema, marker);

    const struct site *site = marker->site;
    const struct site_strings *known = site ? &markers->site_strings[site->index] : NULL;
    struct marker_row row = {
        .start_ns = marker->start_ns,
        .end_ns = marker->start_ns + marker->duration_ns,
        .name = site && marker->name == site->name ? known->name
                                                   : name_index(markers->strings, marker->name),
        .category = site ? (int32_t)site->category->index : category,
        .schema = (int32_t)schema->index,
        .source = site ? known->source : NO_INDEX,
        .phase = phase_choose(marker->phase),
        .has_payload = payload_end(&markers->payloads),
    };
    if (row.source != NO_INDEX)
        schema_use_extra(schema, EXTRA_SOURCE);
    spool_append(markers->rows, marker->thread->index, &row);
    return schema;
}

void markers_end_native(struct markers *markers, const struct marker_event *marker,
                        const char *name)
{
    if (marker->stack)
        add_stack(markers, marker);
    struct marker_row row = {
        .start_ns = marker->start_ns,
        .end_ns = marker->start_ns + marker->duration_ns,
        .name = name_index(markers->strings, name),
        .category = (int32_t)marker->site->category->index,
        .schema = NO_INDEX,
        .source = NO_INDEX,
        .phase = PHASE_INTERVAL,
        .has_payload = payload_end(&markers->payloads),
    };
    spool_append(markers->rows, marker->thread->index, &row);
}

void markers_add_zone(struct markers *markers, const struct zone_event *zone)
{
    struct marker_event marker = {
        .thread = zone->thread,
        .site = zone->site,
        .name = zone->site->name,
        .start_ns = zone->start_ns,
        .duration_ns = zone->duration_ns,
        .phase = zone->is_open ? MARKER_UNENDED : MARKER_INTERVAL,
        .payload = zone->payload.type ? zone->payload : (struct payload){.type = &zone_type},
        .context = zone->context,
    };
    add_row(markers, &marker, 0)->is_nested = !zone->payload.type;
}

void markers_add_marker(struct markers *markers, const struct marker_event *marker)
{
    struct marker_event typed = *marker;
    if (!typed.payload.type)
        typed.payload.type = &mark_type;
    add_row(markers, &typed, 0);
}

void markers_add_fiber(struct markers *markers, const struct fiber_event *stretch,
                       bool shows_carrier)
{
    struct value value = {TACHO_VALUE_TEXT, .text = stretch->carrier ? stretch->carrier->name : ""};
    const struct marker_type *type = stretch->is_parked ? &parked_type : &running_type;
    struct marker_event marker = {
        .thread = stretch->thread,
        .name = type->name,
        .start_ns = stretch->start_ns,
        .duration_ns = stretch->duration_ns,
        .phase = stretch->is_open ? MARKER_UNENDED : MARKER_INTERVAL,
        .payload = {type, &value},
    };
    add_row(markers, &marker, 0);
    if (!stretch->carrier || !shows_carrier)
        return;
    value.text = stretch->thread->name;
    marker.thread = stretch->carrier;
    marker.name = carrying_type.name;
    marker.payload.type = &carrying_type;
    add_row(markers, &marker, 0);
}

void markers_add_context(struct markers *markers, const struct thread *thread, int64_t start_ns,
                         int64_t end_ns, uint64_t context)
{
    struct marker_event marker = {
        .thread = thread,
        .name = context_type.name,
        .start_ns = start_ns,
        .duration_ns = end_ns - start_ns,
        .phase = MARKER_INTERVAL,
        .payload = {.type = &context_type},
        .context = context,
    };
    add_row(markers, &marker, 0);
}

void markers_add_warning(struct markers *markers, const struct thread *thread, int64_t time_ns,
                         const char *text)
{
    struct value value = {TACHO_VALUE_TEXT, .text = text};
    struct marker_event marker = {
        .thread = thread,
        .name = "Incomplete recording",
        .start_ns = time_ns,
        .payload = {&warning_type, &value},
    };
    add_row(markers, &marker, markers->warning_category);
}

static void write_start_time(struct json *json, const void *row)
{
    const struct marker_row *marker = row;
    if (marker->phase == PHASE_END)
        json_null(json);
    else
        write_ms(json, marker->start_ns);
}

static void write_end_time(struct json *json, const void *row)
{
    const struct marker_row *marker = row;
    if (marker->phase == PHASE_INSTANT)
        json_null(json);
    else
        write_ms(json, marker->end_ns);
}

static const struct column marker_columns[] = {
    COLUMN("name", CELL_INT, marker_row, name),
    COLUMN_CUSTOM("startTime", write_start_time),
    COLUMN_CUSTOM("endTime", write_end_time),
    COLUMN("phase", CELL_INT, marker_row, phase),
    COLUMN("category", CELL_INT, marker_row, category),
    {0},
};

static void put_payloads(struct json *json, const struct markers *markers, uint32_t thread)
{
    json_put_array(json, "data");
    spool_rewind(markers->rows, thread);
    payloads_rewind(&markers->payloads, thread);
    for (const struct marker_row *row; (row = spool_next(markers->rows));) {
        const struct schema *schema =
            row->schema != NO_INDEX ? markers->schemas.all->pdata[row->schema] : NULL;
        json_begin_object(json);
        if (schema)
            json_put_string(json, "type", schema->name);
        if (row->has_payload)
            payload_put(json, &markers->payloads);
        if (schema && row->source != NO_INDEX)
            json_put_int(json, schema_extra_key(schema, EXTRA_SOURCE), row->source);
        json_end_object(json);
    }
    json_end_array(json);
}

void markers_put(struct json *json, const struct markers *markers, const struct thread *thread)
{
    json_put_object(json, "markers");
    put_payloads(json, markers, thread->index);
    table_put_spooled(json, marker_columns, markers->rows, thread->index);
    json_end_object(json);
}

/* A run's marker covers its samples and no others. */

/* The viewer leaves out a sample that is at a marker's very end. */
enum {
    MARGIN_NS = 1000
};

struct context_run {
    const struct thread *thread;
    uint64_t context;
    int64_t first_ns;
    int64_t last_ns;
};

struct contexts contexts_new(const struct recording *recording)
{
    guint count = recording->threads->len;
    return (struct contexts){g_new0(struct context_run, count), count};
}

void contexts_clear(struct contexts *contexts)
{
    g_free(contexts->runs);
}

static void run_end(const struct context_run *run, struct markers *markers, int64_t next_ns)
{
    if (run->context)
        markers_add_context(markers, run->thread, run->first_ns,
                            MIN(run->last_ns + MARGIN_NS, next_ns), run->context);
}

void contexts_add(struct contexts *contexts, struct markers *markers,
                  const struct sample_event *sample)
{
    struct context_run *run = &contexts->runs[sample->thread->index];
    if (sample->context != run->context) {
        run_end(run, markers, sample->time_ns);
        *run = (struct context_run){sample->thread, sample->context, .first_ns = sample->time_ns};
    }
    run->last_ns = sample->time_ns;
}

void contexts_finish(struct contexts *contexts, struct markers *markers)
{
    for (uint32_t i = 0; i < contexts->thread_count; i++)
        run_end(&contexts->runs[i], markers, INT64_MAX);
}
