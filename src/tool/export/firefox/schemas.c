/* Builds the marker schemas, which tell the viewer where and how to show each type of marker.
 *
 * Chooses names and keys that are safe with the viewer, and writes the schemas. */
#include "tool/export/firefox/schemas.h"

#include <string.h>

#include "common/format/trace_event.h"
#include "tool/export/firefox/payloads.h"

/* The texts in a schema: its three labels and its description.
 *
 * Translates a type's {KEY} to the viewer's {marker.data.KEY}. */

#define MARKER_PREFIX "marker."
#define DATA_PREFIX "marker.data."
#define NAME_LABEL "{marker.name}"

/* The viewer has no escape for a brace, but it has conditions, and every payload has a type. */
#define LITERAL_BRACE "{marker.data.type ? '{' : ''}"

static const char *key_find(const struct schema *schema, const char *name)
{
    for (uint32_t i = 0; i < schema->type->field_count; i++) {
        if (strcmp(name, schema->type->fields[i].key) == 0)
            return schema->keys->pdata[i];
    }
    return g_str_has_prefix(name, DATA_PREFIX) ? key_find(schema, name + strlen(DATA_PREFIX))
                                               : NULL;
}

/* Takes the text after an opening brace, and returns how much of it was used. */
static size_t placeholder_append(GString *label, const struct schema *schema, const char *text)
{
    size_t length = strcspn(text, "{}");
    g_autofree char *name = g_strstrip(g_strndup(text, length));
    const char *key = key_find(schema, name);
    if (text[length] != '}' || (!key && !g_str_has_prefix(name, MARKER_PREFIX))) {
        g_string_append(label, LITERAL_BRACE);
        return 0;
    }
    g_string_append_printf(label, "{%s%s}", key ? DATA_PREFIX : "", key ? key : name);
    return length + 1;
}

static void pattern_append(GString *label, const struct schema *schema, const char *pattern)
{
    while (*pattern) {
        char next = *pattern++;
        if (next == '{')
            pattern += placeholder_append(label, schema, pattern);
        else
            g_string_append_c(label, next);
    }
}

/* "rows: 3, sql: select 1" */
static void summary_append(GString *label, const struct schema *schema)
{
    for (uint32_t i = 0; i < schema->field_count; i++) {
        g_autoptr(GString) name = g_string_new(schema->type->fields[i].label);
        g_string_replace(name, "{", LITERAL_BRACE, 0);
        g_string_append_printf(label, "%s%s: {" DATA_PREFIX "%s}", i ? ", " : "", name->str,
                               (const char *)schema->keys->pdata[i]);
    }
}

/* Shows only on the markers that have the extra. */
static void remark_append(GString *label, const struct schema *schema, enum extra extra,
                          const char *remark)
{
    if (schema_has_extra(schema, extra))
        g_string_append_printf(label, "{" DATA_PREFIX "%s ? ' (%s)' : ''}",
                               schema_extra_key(schema, extra), remark);
}

/* Without a pattern, the label is a summary of the fields. */
static void put_label(struct json *json, const char *key, const struct schema *schema,
                      const char *pattern)
{
    g_autoptr(GString) label = g_string_new(NULL);
    if (*pattern)
        pattern_append(label, schema, pattern);
    else if (schema->field_count > 0)
        summary_append(label, schema);
    else
        g_string_append(label, NAME_LABEL);
    remark_append(label, schema, EXTRA_UNENDED, "not ended");
    remark_append(label, schema, EXTRA_UNSTARTED, "start not seen");
    json_put_string(json, key, label->str);
}

/* The format no longer has static rows, so they follow the description. */
static void put_description(struct json *json, const struct marker_type *type)
{
    g_autoptr(GString) text = g_string_new(type->description);
    for (uint32_t i = 0; i < type->row_count; i++)
        g_string_append_printf(text, "%s%s: %s", text->len ? " · " : "", type->rows[i].label,
                               type->rows[i].text);
    if (text->len > 0)
        json_put_string(json, "description", text->str);
}

static void labels_put(struct json *json, const struct schema *schema)
{
    const struct marker_type *type = schema->type;
    put_label(json, "chartLabel", schema, *type->chart_label ? type->chart_label : NAME_LABEL);
    put_label(json, "tooltipLabel", schema,
              *type->tooltip_label ? type->tooltip_label : NAME_LABEL);
    put_label(json, "tableLabel", schema, type->table_label);
    put_description(json, type);
}

/* The viewer has code of its own for these types, which expects Firefox's fields. */
static const char *const reserved_names[] = {
    "",
    "BHR-detected hang",
    "CompositorScreenshot",
    "ExtensionText",
    "FileIO",
    "GCMajor",
    "GCMinor",
    "GCSlice",
    "IPC",
    "Jank",
    "Log",
    "Network",
    "PreferenceRead",
    "Styles",
    "Text",
    "UserTiming",
};

static const char *const reserved_keys[] = {
    /* The viewer reads these in a payload of any type. */
    "",
    "category",
    "cause",
    "endTime",
    "innerWindowID",
    "startTime",
    "threadId",
    "type",
    /* Every JavaScript object has these, so a marker without the field would seem to have it. */
    "__defineGetter__",
    "__defineSetter__",
    "__lookupGetter__",
    "__lookupSetter__",
    "__proto__",
    "constructor",
    "hasOwnProperty",
    "isPrototypeOf",
    "propertyIsEnumerable",
    "toLocaleString",
    "toString",
    "valueOf",
};

static const struct {
    const char *key;
    const char *label;
    const char *format;
} extras[EXTRA_COUNT] = {
    [EXTRA_UNENDED] = {"unended", "Not ended", "string"},
    [EXTRA_UNSTARTED] = {"unstarted", "Start not seen", "string"},
    [EXTRA_CONTEXT] = {"context", "Context", "string"},
    [EXTRA_FLOW] = {"flow", "Flow", "flow-id"},
    [EXTRA_FLOW_END] = {"flowEnd", "End of flow", "terminating-flow-id"},
    [EXTRA_SUBCATEGORY] = {"subcategory", "Subcategory", "unique-string"},
    [EXTRA_SOURCE] = {"source", "Source", "unique-string"},
};

static const struct {
    uint32_t bit;
    const char *name;
} locations[] = {
    {TACHO_LOCATION_CHART, "marker-chart"},         {TACHO_LOCATION_TABLE, "marker-table"},
    {TACHO_LOCATION_OVERVIEW, "timeline-overview"}, {TACHO_LOCATION_MEMORY, "timeline-memory"},
    {TACHO_LOCATION_IPC, "timeline-ipc"},           {TACHO_LOCATION_FILE_IO, "timeline-fileio"},
    {TACHO_LOCATION_STACK_CHART, "stack-chart"},
};

/* Maps each word that is taken to the number of times it was asked for. */
static GHashTable *uses_new(const char *const *taken, size_t count)
{
    GHashTable *uses = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
    for (size_t i = 0; i < count; i++)
        g_hash_table_insert(uses, g_strdup(taken[i]), GUINT_TO_POINTER(1));
    return uses;
}

/* The word itself, or else "word_2", "word_3" and so on. */
static char *unused_word_new(GHashTable *uses, const char *word)
{
    guint count = GPOINTER_TO_UINT(g_hash_table_lookup(uses, word));
    char *chosen = g_strdup(word);
    while (g_hash_table_contains(uses, chosen)) {
        g_free(chosen);
        chosen = g_strdup_printf("%s_%u", word, ++count);
    }
    g_hash_table_insert(uses, g_strdup(word), GUINT_TO_POINTER(count));
    g_hash_table_insert(uses, g_strdup(chosen), GUINT_TO_POINTER(1));
    return chosen;
}

static GPtrArray *keys_new(const struct marker_type *type)
{
    g_autoptr(GHashTable) uses = uses_new(reserved_keys, G_N_ELEMENTS(reserved_keys));
    GPtrArray *keys = g_ptr_array_new_with_free_func(g_free);
    for (uint32_t i = 0; i < type->field_count; i++) {
        /* A label could not name a key with one of these. */
        g_autofree char *key = g_strdelimit(g_strdup(type->fields[i].key), ".{}? \t\r\n", '_');
        g_ptr_array_add(keys, unused_word_new(uses, key));
    }
    for (int extra = 0; extra < EXTRA_COUNT; extra++)
        g_ptr_array_add(keys, unused_word_new(uses, extras[extra].key));
    return keys;
}

static void schema_free(void *pointer)
{
    struct schema *schema = pointer;
    g_ptr_array_unref(schema->keys);
    g_free(schema->contents);
    g_free(schema->name);
    g_free(schema);
}

struct schemas schemas_new(void)
{
    return (struct schemas){g_ptr_array_new_with_free_func(schema_free),
                            g_hash_table_new(NULL, NULL),
                            uses_new(reserved_names, G_N_ELEMENTS(reserved_names))};
}

void schemas_clear(struct schemas *schemas)
{
    g_hash_table_unref(schemas->name_uses);
    g_hash_table_unref(schemas->by_type);
    g_ptr_array_unref(schemas->all);
}

struct schema *schemas_find(struct schemas *schemas, const struct marker_type *type)
{
    struct schema *schema = g_hash_table_lookup(schemas->by_type, type);
    if (schema)
        return schema;
    schema = g_new(struct schema, 1);
    *schema = (struct schema){
        .index = schemas->all->len,
        .type = type,
        .name = unused_word_new(schemas->name_uses, type->name),
        .keys = keys_new(type),
        .contents = g_new0(struct contents, type->field_count),
        .field_count = type->field_count,
    };
    g_ptr_array_add(schemas->all, schema);
    g_hash_table_insert(schemas->by_type, (void *)type, schema);
    return schema;
}

void schema_note_value(struct schema *schema, uint32_t field, const struct value *value)
{
    struct contents *contents = &schema->contents[field];
    if (value->kind != TACHO_VALUE_TEXT) {
        contents->has_non_text |= value->kind != TACHO_VALUE_NULL;
    } else if (schema->type->fields[field].format != TACHO_FORMAT_URL) {
        enum urls urls = urls_in_text(value->text);
        contents->urls = MAX(contents->urls, urls);
    } else if (*value->text && !url_is_removable(value->text)) {
        contents->urls = URLS_STUBBORN;
    }
}

const char *schema_extra_key(const struct schema *schema, enum extra extra)
{
    return schema->keys->pdata[schema->type->field_count + extra];
}

const char *schema_use_extra(struct schema *schema, enum extra extra)
{
    schema->used_extras |= 1U << extra;
    return schema_extra_key(schema, extra);
}

static void field_begin(struct json *json, const char *key, const char *label, const char *format)
{
    json_begin_object(json);
    json_put_string(json, "key", key);
    json_put_string(json, "label", label);
    json_put_string(json, "format", format);
}

/* To share a profile without URLs, the viewer cuts them out of a field that has `containsPII`, but
 * throws if a value is no text. It blanks a "sanitized-string" whole, which is for all other cases.
 * Unique strings are in the table of strings, where it looks anyway. */
static void write_field(struct json *json, const struct schema *schema, uint32_t index)
{
    const struct field *field = &schema->type->fields[index];
    const struct contents *contents = &schema->contents[index];
    bool has_urls = contents->urls != URLS_NONE && field->format != TACHO_FORMAT_UNIQUE_STRING;
    bool can_cut = contents->urls == URLS_REMOVABLE && !contents->has_non_text &&
                   field->format != TACHO_FORMAT_FILE_PATH;
    field_begin(json, schema->keys->pdata[index], field->label,
                has_urls && !can_cut ? "sanitized-string" : format_name(field->format));
    if (has_urls && can_cut) {
        json_put_array(json, "containsPII");
        json_string(json, "url");
        json_end_array(json);
    }
    json_end_object(json);
}

static void put_fields(struct json *json, const struct schema *schema)
{
    json_put_array(json, "fields");
    for (uint32_t i = 0; i < schema->field_count; i++)
        write_field(json, schema, i);
    for (int extra = 0; extra < EXTRA_COUNT; extra++) {
        if (!schema_has_extra(schema, extra))
            continue;
        field_begin(json, schema_extra_key(schema, extra), extras[extra].label,
                    extras[extra].format);
        json_end_object(json);
    }
    json_end_array(json);
}

static const char *graph_name(tacho_graph graph)
{
    if (graph == TACHO_GRAPH_BAR)
        return "bar";
    return graph == TACHO_GRAPH_FILLED_LINE ? "line-filled" : "line";
}

static void put_graphs(struct json *json, const struct schema *schema)
{
    json_put_array(json, "graphs");
    for (uint32_t i = 0; i < schema->field_count; i++) {
        const struct field *field = &schema->type->fields[i];
        if (field->graph == TACHO_GRAPH_NONE)
            continue;
        json_begin_object(json);
        json_put_string(json, "key", schema->keys->pdata[i]);
        json_put_string(json, "type", graph_name(field->graph));
        json_put_string(json, "color", graph_color_name(field->color));
        json_end_object(json);
    }
    json_end_array(json);
}

static void put_display(struct json *json, const struct marker_type *type)
{
    json_put_array(json, "display");
    for (size_t i = 0; i < G_N_ELEMENTS(locations); i++) {
        if (type->locations & locations[i].bit)
            json_string(json, locations[i].name);
    }
    json_end_array(json);
}

void schemas_put(struct json *json, const struct schemas *schemas)
{
    json_put_array(json, "markerSchema");
    for (guint i = 0; i < schemas->all->len; i++) {
        const struct schema *schema = schemas->all->pdata[i];
        json_begin_object(json);
        json_put_string(json, "name", schema->name);
        json_put_bool(json, "isStackBased", schema->is_nested);
        labels_put(json, schema);
        put_display(json, schema->type);
        put_fields(json, schema);
        put_graphs(json, schema);
        json_end_object(json);
    }
    json_end_array(json);
}

/* The fields are name1, val1, name2, val2 and so on. */

enum {
    FIREFOX_ARGUMENTS = 6
};

/* clang-format off */
#define ARGUMENTS(X) X(2) X(3) X(4) X(5) X(6) X(7) X(8) X(9) X(10) X(11) X(12)
#define FIELDS(n) {.key = "name" #n, .label = "Key " #n}, {.key = "val" #n, .label = "Value " #n},
#define LABEL(n) "{marker.data.name" #n " ? ': ' : ''}{val" #n "}"
#define NEXT_LABEL(n) "{marker.data.name" #n " ? ', ' : ''}{name" #n "}" LABEL(n)
/* clang-format on */

static const struct field fields[2 * TRACE_EVENT_MAX_ARGUMENTS] = {FIELDS(1) ARGUMENTS(FIELDS)};

static const struct marker_type firefox_type = {
    .name = TRACE_EVENT_TYPE_NAME,
    .description = "",
    .chart_label = "",
    .tooltip_label = "",
    .table_label = "{name1}" LABEL(1) ARGUMENTS(NEXT_LABEL),
    .locations = TACHO_LOCATION_CHART | TACHO_LOCATION_TABLE,
    .field_count = G_N_ELEMENTS(fields),
    .fields = fields,
};

bool type_is_trace_event(const struct marker_type *type)
{
    if (type->field_count > TRACE_EVENT_MAX_ARGUMENTS ||
        strcmp(type->name, TRACE_EVENT_TYPE_NAME) != 0)
        return false;
    for (uint32_t i = 0; i < type->field_count; i++) {
        if (type->fields[i].type != TACHO_FIELD_ANY)
            return false;
    }
    return true;
}

struct schema *trace_event_convert(struct schemas *schemas, const struct payload *payload,
                                   struct value values[2 * TRACE_EVENT_MAX_ARGUMENTS])
{
    uint32_t count = payload->type->field_count;
    for (size_t i = 0; i < count; i++) {
        values[2 * i] = (struct value){TACHO_VALUE_TEXT, .text = payload->type->fields[i].label};
        values[2 * i + 1] = payload->values[i];
    }

    guint schema_count = schemas->all->len;
    struct schema *schema = schemas_find(schemas, &firefox_type);
    if (schemas->all->len > schema_count)
        schema->field_count = 2 * FIREFOX_ARGUMENTS;
    schema->field_count = MAX(schema->field_count, 2 * count);
    return schema;
}
