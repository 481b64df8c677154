/* Schemas tell the viewer where and how to show markers. Each marker type that is used gets one. */
#pragma once

#include "tool/export/firefox/table.h"
#include "tool/export/firefox/urls.h"
#include "tool/recording/model.h"

/* What a marker can have besides its type's fields. The format has no other place for these. */
enum extra {
    EXTRA_UNENDED,
    EXTRA_UNSTARTED,
    EXTRA_CONTEXT,
    EXTRA_FLOW,
    EXTRA_FLOW_END,
    EXTRA_SUBCATEGORY,
    EXTRA_SOURCE,
    EXTRA_COUNT
};

/* What a field has held, which decides how the viewer is told to remove URLs from it. */
struct contents {
    enum urls urls;
    bool has_non_text;
};

/* Names and keys are the program's, unless they are taken or mean something to the viewer. */
struct schema {
    uint32_t index;
    const struct marker_type *type;
    char *name;
    GPtrArray *keys;           /* of the type's fields, and then of the extras */
    struct contents *contents; /* by field */
    uint32_t field_count;      /* how many of the type's fields to declare */
    uint32_t used_extras;      /* a bit for each */
    bool is_nested;            /* its markers never overlap in part */
};

struct schemas {
    GPtrArray *all;
    GHashTable *by_type;
    GHashTable *name_uses;
};

struct schemas schemas_new(void);
void schemas_clear(struct schemas *schemas);

/* Makes it on first use. The type must outlive the schemas. */
struct schema *schemas_find(struct schemas *schemas, const struct marker_type *type);

/* Call it for each value of a field. */
void schema_note_value(struct schema *schema, uint32_t field, const struct value *value);

const char *schema_extra_key(const struct schema *schema, enum extra extra);

/* Declares the extra in the schema, and returns its key. */
const char *schema_use_extra(struct schema *schema, enum extra extra);

static inline bool schema_has_extra(const struct schema *schema, enum extra extra)
{
    return schema->used_extras >> extra & 1;
}

/* Puts `markerSchema` in the profile's `meta`. */
void schemas_put(struct json *json, const struct schemas *schemas);

/* Events of the uprofiler interface, in the one type that Firefox has for them all. */

enum {
    TRACE_EVENT_MAX_ARGUMENTS = 12 /* six at the start of an interval, and six at its end */
};

bool type_is_trace_event(const struct marker_type *type);

/* Turns each of the payload's values into two, its name and itself, and returns their schema. */
struct schema *trace_event_convert(struct schemas *schemas, const struct payload *payload,
                                   struct value values[2 * TRACE_EVENT_MAX_ARGUMENTS]);
