/* Decodes the values of a marker or zone. */
#pragma once

#include "common/format/marker_record.h"
#include "tool/recording/read/pool.h"
#include "tool/recording/read/timeline.h"

/* Holds one event's values and text until it is cleared. Zeroed, it is ready. */
struct payload_space {
    struct value values[TACHO_MAX_FIELDS];
    char *texts[TACHO_MAX_FIELDS + 1]; /* the last is for a name */
    size_t text_count;
};

/* `type` may be NULL. Fields that have no value, or one that makes no sense, are null. */
struct payload payload_read(struct payload_space *space, const struct timeline *timeline,
                            const struct marker_type *type, struct cursor values);

/* Valid UTF-8 for any bytes. */
const char *payload_space_text(struct payload_space *space, struct cursor bytes);
void payload_space_clear(struct payload_space *space);

/* A payload's values and their texts as one block of bytes, aligned like a value. Wherever the
 * block has been moved to, unpacking makes it a payload there. */
size_t payload_packed_size(struct payload payload);
void payload_pack(struct payload payload, void *block);
struct payload payload_unpack(const struct marker_type *type, void *block);

static inline int64_t timeline_moment_ns(const struct timeline *timeline, uint64_t moment)
{
    return moment & MOMENT_MONOTONIC ? timeline_monotonic_ns(timeline, moment & ~MOMENT_MONOTONIC)
                                     : timeline_ns(timeline, moment);
}
