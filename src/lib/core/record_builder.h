/* Puts together a record of any size. Numbers are kept in the builder and text stays where it is,
 * so each byte is copied once, into the block or straight into the ring. */
#pragma once

#include "lib/core/thread.h"
#include "lib/core/values.h"

#include <tacho/marker_types.h>

enum {
    BUILDER_MAX_TEXTS = TACHO_MAX_FIELDS + 3,
    BUILDER_MAX_UINTS = 8,
};

struct record_builder {
    /* The first two are for builder_write(). */
    struct iovec parts[2 + 2 * BUILDER_MAX_TEXTS + 1];
    struct iovec *numbers; /* the part that is growing */
    size_t text_bytes;
    uint8_t store[TACHO_MAX_FIELDS * VALUE_MAX_BYTES + BUILDER_MAX_UINTS * UINT_MAX_BYTES];
};

void builder_init(struct record_builder *builder);
void builder_uint(struct record_builder *builder, uint64_t number);

/* The bytes must last until the builder is written. */
void builder_bytes(struct record_builder *builder, const void *bytes, size_t size_bytes);

/* Once per builder, with at most TACHO_MAX_FIELDS. Returns false if their text is too large. */
bool builder_values(struct record_builder *builder, const tacho_value *values, size_t count);

/* Writes an event: its head, its time and the builder. Returns false if it is too large. */
bool builder_write(struct record_builder *builder, struct channel *channel, enum record_kind kind,
                   uint64_t ticks);
