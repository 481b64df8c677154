#include "lib/api/marker_types.h"

#include "lib/core/catalogue.h"
#include "lib/core/sized.h"

#include <sys/param.h>

tacho_marker_type marker_type_read(const tacho_marker_type *given)
{
    tacho_marker_type type;
    sized_copy(&type, sizeof type, given, FIRST_MARKER_TYPE_BYTES);
    if (type.field_size == 0)
        type.field_size = FIRST_FIELD_BYTES;
    return type;
}

static uint32_t field_intern(const tacho_marker_type *type, size_t index)
{
    tacho_field field = {0};
    memcpy(&field, (const char *)type->fields + index * type->field_size,
           MIN(sizeof field, type->field_size));
    struct field_entry entry = {
        .type = (uint8_t)field.type,
        .format = (uint8_t)field.format,
        .graph = (uint8_t)field.graph,
        .color = (uint8_t)field.color,
        .is_searchable = field.searchable,
    };

    struct iovec parts[7] = {{&entry, sizeof entry}};
    catalogue_text(&parts[1], field.key);
    catalogue_text(&parts[3], field.label);
    catalogue_text(&parts[5], field.text);
    return catalogue_intern(CATALOGUE_FIELD, parts, 7);
}

uint32_t marker_type_intern(const tacho_marker_type *type)
{
    _Static_assert(TACHO_MAX_FIELDS == 32, "the notice states the limit");
    if (type->field_count > TACHO_MAX_FIELDS)
        catalogue_notice("A marker type has more than 32 fields, and the rest are left out.");
    struct type_entry entry = {
        .locations = type->locations,
        .groups = type->groups,
        .field_count = (uint32_t)MIN(type->field_count, TACHO_MAX_FIELDS),
    };
    uint32_t fields[TACHO_MAX_FIELDS];
    for (size_t i = 0; i < entry.field_count; i++) {
        fields[i] = field_intern(type, i);
        if (fields[i] == 0)
            return 0;
    }

    struct iovec parts[12] = {{&entry, sizeof entry}, {fields, entry.field_count * sizeof *fields}};
    catalogue_text(&parts[2], type->name);
    catalogue_text(&parts[4], type->description);
    catalogue_text(&parts[6], type->chart_label);
    catalogue_text(&parts[8], type->tooltip_label);
    catalogue_text(&parts[10], type->table_label);
    return catalogue_intern(CATALOGUE_TYPE, parts, 12);
}
