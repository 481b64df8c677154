/* Markers, and the schemas that tell the viewer where and how to show them. */
#include "export/firefox/markers.h"

enum phase {
    PHASE_INSTANT = 0,
    PHASE_INTERVAL = 1
};

enum schema_id {
    SCHEMA_ZONE,
    SCHEMA_OPEN_ZONE,
    SCHEMA_MARK,
    SCHEMA_WARNING
};

/* A payload is its schema's name and one field of text. */
static const struct schema {
    const char *name;
    const char *field_key;
    const char *field_label;
    const char *label; /* in the chart, the table and tooltips */
    bool is_nested;
} schemas[] = {
    [SCHEMA_ZONE] = {"Zone", "source", "Source", "{marker.name}", true},
    [SCHEMA_OPEN_ZONE] = {"OpenZone", "source", "Source", "{marker.name} (not ended)", true},
    [SCHEMA_MARK] = {"Mark", "source", "Source", "{marker.name}", false},
    [SCHEMA_WARNING] = {"Warning", "text", "Warning", "{marker.data.text}", false},
};

struct marker_row {
    int64_t start_ns;
    int64_t end_ns;
    int32_t name;
    int32_t category;
    int32_t phase;
    int32_t schema;
    int32_t field; /* a string's index */
};

struct site_strings {
    int32_t name;
    int32_t source;
};

struct markers markers_new(const struct recording *recording, struct strings *strings,
                           const struct categories *categories, size_t memory_bytes)
{
    struct markers markers = {
        .rows = spool_new(recording->threads->len, sizeof(struct marker_row), memory_bytes),
        .site_strings = g_new(struct site_strings, recording->sites->len),
        .strings = strings,
        .warning_category = categories_warning_index(categories),
    };
    for (guint i = 0; i < recording->sites->len; i++) {
        const struct site *site = recording->sites->pdata[i];
        g_autofree char *source = g_strdup_printf("%s:%u", site->file, site->line);
        markers.site_strings[i].name = strings_index(strings, site->name);
        markers.site_strings[i].source = strings_index(strings, source);
    }
    return markers;
}

void markers_clear(struct markers *markers)
{
    spool_free(markers->rows);
    g_free(markers->site_strings);
}

/* An open zone is an interval too. The format's lone start would stretch to the thread's last
 * event and not to its end. */
void markers_add_zone(struct markers *markers, const struct zone_event *zone)
{
    const struct site_strings *site = &markers->site_strings[zone->site->index];
    struct marker_row row = {
        .start_ns = zone->start_ns,
        .end_ns = zone->start_ns + zone->duration_ns,
        .name = site->name,
        .category = zone->site->category->index,
        .phase = PHASE_INTERVAL,
        .schema = zone->is_open ? SCHEMA_OPEN_ZONE : SCHEMA_ZONE,
        .field = site->source,
    };
    spool_append(markers->rows, zone->thread->index, &row);
}

void markers_add_mark(struct markers *markers, const struct marker_event *mark)
{
    struct marker_row row = {
        .start_ns = mark->start_ns,
        .name = strings_index(markers->strings, mark->name),
        .category = mark->site->category->index,
        .phase = PHASE_INSTANT,
        .schema = SCHEMA_MARK,
        .field = markers->site_strings[mark->site->index].source,
    };
    spool_append(markers->rows, mark->thread->index, &row);
}

void markers_add_warning(struct markers *markers, const struct thread *thread, int64_t time_ns,
                         const char *text)
{
    struct marker_row row = {
        .start_ns = time_ns,
        .name = strings_index(markers->strings, "Incomplete recording"),
        .category = markers->warning_category,
        .phase = PHASE_INSTANT,
        .schema = SCHEMA_WARNING,
        .field = strings_index(markers->strings, text),
    };
    spool_append(markers->rows, thread->index, &row);
}

static void write_end_time(struct json *json, const void *row)
{
    const struct marker_row *marker = row;
    if (marker->phase == PHASE_INSTANT)
        json_null(json);
    else
        write_ms(json, marker->end_ns);
}

static void write_payload(struct json *json, const void *row)
{
    const struct marker_row *marker = row;
    const struct schema *schema = &schemas[marker->schema];
    json_begin_object(json);
    json_put_string(json, "type", schema->name);
    json_put_int(json, schema->field_key, marker->field);
    json_end_object(json);
}

static const struct column marker_columns[] = {
    COLUMN("name", CELL_INT, marker_row, name),
    COLUMN("startTime", CELL_MS, marker_row, start_ns),
    COLUMN_CUSTOM("endTime", write_end_time),
    COLUMN("phase", CELL_INT, marker_row, phase),
    COLUMN("category", CELL_INT, marker_row, category),
    COLUMN_CUSTOM("data", write_payload),
    {0},
};

void markers_put(struct json *json, const struct markers *markers, const struct thread *thread)
{
    json_put_object(json, "markers");
    table_put_spooled(json, marker_columns, markers->rows, thread->index);
    json_end_object(json);
}

static void write_schema(struct json *json, const struct schema *schema)
{
    json_begin_object(json);
    json_put_string(json, "name", schema->name);
    json_put_string(json, "chartLabel", schema->label);
    json_put_string(json, "tableLabel", schema->label);
    json_put_string(json, "tooltipLabel", schema->label);
    json_put_bool(json, "isStackBased", schema->is_nested);

    json_put_array(json, "display");
    json_string(json, "marker-chart");
    json_string(json, "marker-table");
    json_string(json, "timeline-overview");
    json_end_array(json);

    json_put_array(json, "fields");
    json_begin_object(json);
    json_put_string(json, "key", schema->field_key);
    json_put_string(json, "label", schema->field_label);
    json_put_string(json, "format", "unique-string");
    json_end_object(json);
    json_end_array(json);
    json_end_object(json);
}

void markers_put_schemas(struct json *json)
{
    json_put_array(json, "markerSchema");
    for (size_t i = 0; i < G_N_ELEMENTS(schemas); i++)
        write_schema(json, &schemas[i]);
    json_end_array(json);
}
