/* The fields are name1, val1, name2, val2 and so on. */
#include "tool/export/firefox/trace_events.h"

#include "common/format/trace_event.h"

#include <string.h>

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
