/* Turns the catalogue's types and fields into the recording's marker types. */
#pragma once

#include "tool/recording/read/image.h"

enum {
    PAYLOAD_MAX_VALUES = 2 * TACHO_MAX_FIELDS /* a start's and an end's */
};

/* Learns an image's ids for the types in a SECTION_CATALOGUE. Bad entries are left out. */
void marker_types_add(struct process_image *image, struct pool *pool, struct cursor catalogue);

/* `first`, with those fields of `second` added whose keys it lacks. */
const struct marker_type *marker_types_merge(struct pool *pool, const struct marker_type *first,
                                             const struct marker_type *second);

/* The field's place, or field_count. `key` is the pool's. */
uint32_t marker_type_find(const struct marker_type *type, const char *key);

/* The recording's type that equals `like`, whose texts are the pool's and whose arrays need not
 * last. */
const struct marker_type *marker_type_publish(struct pool *pool, const struct marker_type *like);
