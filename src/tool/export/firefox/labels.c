/* Translates a type's {KEY} to the viewer's {marker.data.KEY}. */
#include "tool/export/firefox/labels.h"

#include <string.h>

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

void labels_put(struct json *json, const struct schema *schema)
{
    const struct marker_type *type = schema->type;
    put_label(json, "chartLabel", schema, *type->chart_label ? type->chart_label : NAME_LABEL);
    put_label(json, "tooltipLabel", schema,
              *type->tooltip_label ? type->tooltip_label : NAME_LABEL);
    put_label(json, "tableLabel", schema, type->table_label);
    put_description(json, type);
}
