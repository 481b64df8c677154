/* Chooses names and keys that are safe with the viewer, and writes the schemas. */
#include "tool/export/firefox/schemas.h"

#include "tool/export/firefox/labels.h"
#include "tool/export/firefox/values.h"

/* The viewer has code of its own for these types, which fails on other fields than Firefox's. */
static const char *const reserved_names[] = {
    "",           "CompositorScreenshot",
    "GCMajor",    "GCMinor",
    "GCSlice",    "IPC",
    "Jank",       "Log",
    "Network",    "Styles",
    "UserTiming",
};

static const char *const reserved_keys[] = {"", "type", "cause", "innerWindowID", "__proto__"};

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
        .field_count = type->field_count,
    };
    g_ptr_array_add(schemas->all, schema);
    g_hash_table_insert(schemas->by_type, (void *)type, schema);
    return schema;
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

static void write_field(struct json *json, const char *key, const char *label, const char *format)
{
    json_begin_object(json);
    json_put_string(json, "key", key);
    json_put_string(json, "label", label);
    json_put_string(json, "format", format);
    json_end_object(json);
}

static void put_fields(struct json *json, const struct schema *schema)
{
    json_put_array(json, "fields");
    for (uint32_t i = 0; i < schema->field_count; i++) {
        const struct field *field = &schema->type->fields[i];
        write_field(json, schema->keys->pdata[i], field->label, format_name(field->format));
    }
    for (int extra = 0; extra < EXTRA_COUNT; extra++) {
        if (schema_has_extra(schema, extra))
            write_field(json, schema_extra_key(schema, extra), extras[extra].label,
                        extras[extra].format);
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
