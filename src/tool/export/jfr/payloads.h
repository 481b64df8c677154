/* Event types that the recorded program defines: a fixed type, followed by a marker type's fields.
 */
#pragma once

#include "tool/export/jfr/writer.h"

struct jfr_family {
    const struct jfr_type *base;
    const char *prefix; /* of its members' names */
    GHashTable *members;
    GHashTable *names;
};

/* A family must outlive the writer that it is used with. */
struct jfr_family jfr_family_new(const struct jfr_type *base, const char *prefix);
void jfr_family_clear(struct jfr_family *family);

/* Writes `values` for the base type's fields, then the payload. There is one event type for each
 * marker type; or, if `track` is not NULL, for each track. */
void jfr_family_write(struct jfr_family *family, struct jfr_writer *writer,
                      const union jfr_value *values, const struct payload *payload,
                      const struct site *track);
