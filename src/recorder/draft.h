/* Puts together a record of any size. Numbers are kept in the draft and text stays where it is, so
 * each byte is copied once, into the block or straight into the ring. */
#pragma once

#include "recorder/thread.h"
#include "recorder/values.h"

#include <tacho/marker_types.h>

enum {
    DRAFT_MAX_TEXTS = TACHO_MAX_FIELDS + 3,
    DRAFT_MAX_UINTS = 8,
};

struct draft {
    /* The first two are for draft_write(). */
    struct iovec parts[2 + 2 * DRAFT_MAX_TEXTS + 1];
    struct iovec *numbers; /* the part that is growing */
    size_t text_bytes;
    uint8_t store[TACHO_MAX_FIELDS * VALUE_MAX_BYTES + DRAFT_MAX_UINTS * UINT_MAX_BYTES];
};

void draft_init(struct draft *draft);
void draft_uint(struct draft *draft, uint64_t number);

/* The bytes must last until the draft is written. */
void draft_bytes(struct draft *draft, const void *bytes, size_t size_bytes);

/* Once per draft, with at most TACHO_MAX_FIELDS. Returns false if their text is too large. */
bool draft_values(struct draft *draft, const tacho_value *values, size_t count);

/* Writes an event: its head, its time and the draft. Returns false if it is too large. */
bool draft_write(struct draft *draft, struct lane *lane, enum record_kind kind, uint64_t ticks);
