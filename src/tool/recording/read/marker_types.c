#include "tool/recording/read/marker_types.h"

enum {
    ID_LIMIT = 1 << 16,
    ALL_LOCATIONS = TACHO_LOCATION_NONE - 1,
};

/* A field, or a row if it has text. */
struct known_field {
    struct field field;
    const char *text;
};

static tacho_format default_format(tacho_field_type type)
{
    switch (type) {
    case TACHO_FIELD_ANY:
        return TACHO_FORMAT_DEFAULT;
    case TACHO_FIELD_DOUBLE:
        return TACHO_FORMAT_DECIMAL;
    case TACHO_FIELD_TIME:
        return TACHO_FORMAT_TIME;
    case TACHO_FIELD_DURATION:
        return TACHO_FORMAT_DURATION;
    default:
        return type <= TACHO_FIELD_U64 ? TACHO_FORMAT_INTEGER : TACHO_FORMAT_STRING;
    }
}

/* A number from a later version gets the default, which is 0. */
static unsigned known_or_default(uint8_t number, unsigned last)
{
    return number <= last ? number : 0;
}

static struct known_field *field_read(struct pool *pool, struct cursor content)
{
    struct field_entry entry;
    cursor_copy(&content, &entry, sizeof entry);
    const char *key = cursor_string(&content);
    const char *label = cursor_string(&content);
    const char *text = cursor_string(&content);
    if (content.failed)
        return NULL;

    struct known_field *known = pool_allocate(pool, sizeof *known);
    known->text = entry.type == TACHO_FIELD_ROW ? pool_string(pool, text) : NULL;
    known->field = (struct field){
        .key = pool_string(pool, *key ? key : "value"),
        .label = pool_string(pool, *label ? label : key),
        .type = known_or_default(entry.type, TACHO_FIELD_TEXT16),
        .format = known_or_default(entry.format, TACHO_FORMAT_DECIMAL),
        .graph = known_or_default(entry.graph, TACHO_GRAPH_FILLED_LINE),
        .color = known_or_default(entry.color, TACHO_COLOR_YELLOW),
        .is_searchable = entry.is_searchable != 0,
    };
    if (known->field.format == TACHO_FORMAT_DEFAULT)
        known->field.format = default_format(known->field.type);
    return known;
}

#define ADD_WORDS(array, ...)                                      \
    g_array_append_vals(array, ((const uintptr_t[]){__VA_ARGS__}), \
                        sizeof((const uintptr_t[]){__VA_ARGS__}) / sizeof(uintptr_t))

static GArray *type_key(const struct marker_type *type)
{
    GArray *key = g_array_new(false, false, sizeof(uintptr_t));
    ADD_WORDS(key, (uintptr_t)type->name, (uintptr_t)type->description,
              (uintptr_t)type->chart_label, (uintptr_t)type->tooltip_label,
              (uintptr_t)type->table_label, type->locations, type->groups, type->field_count);
    for (const struct field *field = type->fields; field < type->fields + type->field_count;
         field++)
        ADD_WORDS(key, (uintptr_t)field->key, (uintptr_t)field->label, field->type, field->format,
                  field->graph, field->color, field->is_searchable);
    for (uint32_t i = 0; i < type->row_count; i++)
        ADD_WORDS(key, (uintptr_t)type->rows[i].label, (uintptr_t)type->rows[i].text);
    return key;
}

static void *pool_copy(struct pool *pool, const void *data, size_t bytes)
{
    return memcpy(pool_allocate(pool, MAX(bytes, 1)), data, bytes);
}

const struct marker_type *marker_type_publish(struct pool *pool, const struct marker_type *like)
{
    g_autoptr(GArray) key = type_key(like);
    bool is_new;
    struct marker_type *type = pool_intern(pool, "marker type", (const uintptr_t *)key->data,
                                           key->len, sizeof *type, &is_new);
    if (is_new) {
        *type = *like;
        type->index = pool->recording->marker_types->len;
        type->fields = pool_copy(pool, like->fields, like->field_count * sizeof *like->fields);
        type->rows = pool_copy(pool, like->rows, like->row_count * sizeof *like->rows);
        g_ptr_array_add(pool->recording->marker_types, type);
    }
    return type;
}

uint32_t marker_type_find(const struct marker_type *type, const char *key)
{
    uint32_t i = 0;
    while (i < type->field_count && type->fields[i].key != key)
        i++;
    return i;
}

/* A repeated key gets a number, so that no value hides another. */
static struct field with_free_key(struct pool *pool, const struct marker_type *type,
                                  struct field field)
{
    const char *given = field.key;
    for (int number = 2; marker_type_find(type, field.key) < type->field_count; number++) {
        g_autofree char *key = g_strdup_printf("%s_%d", given, number);
        field.key = pool_string(pool, key);
    }
    return field;
}

static uint32_t locations_of(uint32_t given)
{
    if (given & TACHO_LOCATION_NONE)
        return 0;
    return given != 0 ? given & ALL_LOCATIONS : TACHO_LOCATION_CHART | TACHO_LOCATION_TABLE;
}

static const struct marker_type *type_read(const struct process_image *image, struct pool *pool,
                                           struct cursor content)
{
    struct type_entry entry;
    cursor_copy(&content, &entry, sizeof entry);
    struct field fields[TACHO_MAX_FIELDS];
    struct static_row rows[TACHO_MAX_FIELDS];
    struct marker_type type = {.locations = locations_of(entry.locations),
                               .groups = entry.groups,
                               .fields = fields,
                               .rows = rows};
    for (uint32_t i = 0, id; i < entry.field_count; i++) {
        cursor_copy(&content, &id, sizeof id);
        const struct known_field *known = by_id(image->fields, id);
        if (!known || i == TACHO_MAX_FIELDS)
            return NULL;
        if (known->text) {
            rows[type.row_count++] = (struct static_row){known->field.label, known->text};
        } else {
            fields[type.field_count] = with_free_key(pool, &type, known->field);
            type.field_count++;
        }
    }
    const char **texts[] = {&type.name, &type.description, &type.chart_label, &type.tooltip_label,
                            &type.table_label};
    for (size_t i = 0; i < G_N_ELEMENTS(texts); i++)
        *texts[i] = pool_string(pool, cursor_string(&content));
    return content.failed ? NULL : marker_type_publish(pool, &type);
}

void marker_types_add(struct process_image *image, struct pool *pool, struct cursor catalogue)
{
    struct name_entry name;
    for (struct cursor rest = catalogue; name_entry_get(&rest, &name);)
        if (name.kind == CATALOGUE_FIELD && name.id < ID_LIMIT && !by_id(image->fields, name.id))
            set_by_id(image->fields, name.id, field_read(pool, name.content));
    for (struct cursor rest = catalogue; name_entry_get(&rest, &name);)
        if (name.kind == CATALOGUE_TYPE && name.id < ID_LIMIT && !by_id(image->types, name.id))
            set_by_id(image->types, name.id, type_read(image, pool, name.content));
}

const struct marker_type *marker_types_merge(struct pool *pool, const struct marker_type *first,
                                             const struct marker_type *second)
{
    if (first == second)
        return first;
    struct field fields[PAYLOAD_MAX_VALUES];
    struct marker_type merged = *first;
    merged.fields = memcpy(fields, first->fields, first->field_count * sizeof *fields);
    for (uint32_t i = 0; i < second->field_count; i++)
        if (marker_type_find(first, second->fields[i].key) == first->field_count)
            fields[merged.field_count++] = second->fields[i];
    return marker_type_publish(pool, &merged);
}
