/* The timeline's data as columns of bytes, which web/src/timeline/columns.js reads back. Like
 * numbers lie together, so that they compress well. */
#pragma once

#include "tool/util/json.h"

#include <glib.h>

enum column {
    COLUMN_SHAPE, /* counts, and whatever there is little of */
    COLUMN_STARTS,
    COLUMN_LENGTHS,
    COLUMN_LABELS,
    COLUMN_DETAILS,
    COLUMN_COUNTS,
    COLUMN_FILLS,
    COLUMN_NODES,
    COLUMN_WEIGHTS,
    COLUMN_LEVELS,
    COLUMN_TEXTS,
    COLUMN_COUNT
};

struct pack *pack_new(void);
void pack_free(struct pack *pack);

/* Numbers are exact below 2^52. */
void pack_uint(struct pack *pack, enum column column, uint64_t value);
void pack_int(struct pack *pack, enum column column, int64_t value);
void pack_level(struct pack *pack, double level);

/* The number of a text, which is packed once. That of "" is 0. */
uint32_t pack_text(struct pack *pack, const char *text);

/* The same for a name of any length, whose end may be cut off. */
uint32_t pack_name(struct pack *pack, const char *name);

/* The number of a name together with its kind. */
uint32_t pack_label(struct pack *pack, const char *name, const char *kind);

/* Call it once, last. Returns the compressed size. */
size_t pack_compress(struct pack *pack);

/* Then this puts two keys in the current object. */
void pack_put(const struct pack *pack, struct json *json);

/* For a hash table whose keys are 64 bits of numbers in place of pointers. */
guint packed_key_hash(const void *key);
