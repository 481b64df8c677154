/* Owns and interns a recording's objects: text, sites, modules and marker types. */
#pragma once

#include "common/format/cursor.h"
#include "common/format/module.h"
#include "tool/recording/model.h"
#include "tool/recording/read/id_tables.h"

struct pool {
    struct recording *recording; /* whose arrays it fills */
    GStringChunk *texts;
    GPtrArray *objects;
    GHashTable *by_key; /* GBytes to object */
    GHashTable *id_tables;
};

/* A module, with what it takes to find its file. */
struct known_module {
    struct module module;
    struct module_identity identity;
};

/* Makes the recording's arrays, and frees them. */
void pool_init(struct pool *pool, struct recording *recording);
void pool_clear(struct pool *pool);

/* Valid UTF-8 for any bytes. Equal text gives the same pointer. */
const char *pool_text(struct pool *pool, struct cursor bytes);
const char *pool_string(struct pool *pool, const char *string);

/* Zeroed memory that lasts as long as the pool. */
void *pool_allocate(struct pool *pool, size_t bytes);

/* The object whose key is `kind` and these words, which may be pointers into the pool. A new one is
 * zeroed, and *is_new tells the caller to fill it in. */
void *pool_intern(struct pool *pool, const char *kind, const uintptr_t *words, size_t word_count,
                  size_t bytes, bool *is_new);

#define POOL_INTERN(pool, type, is_new, ...)                                                \
    pool_intern(pool, #type, (const uintptr_t[]){__VA_ARGS__},                              \
                sizeof((const uintptr_t[]){__VA_ARGS__}) / sizeof(uintptr_t), sizeof(type), \
                is_new)

/* Each takes the content of a catalogue entry, and returns NULL if it is bad. `types` has the
 * marker types by id. */
const struct site *pool_site(struct pool *pool, struct cursor content, const GPtrArray *types);
struct known_module *pool_module(struct pool *pool, struct cursor content);

/* The site of markers that the reader makes itself. */
const struct site *pool_own_site(struct pool *pool, const char *name, const char *category,
                                 tacho_color color, const struct marker_type *type);

/* Adds a sentence to the recording's notices, unless it is there. */
void pool_notice(struct pool *pool, const char *format, ...) G_GNUC_PRINTF(2, 3);

static inline void *by_id(const GPtrArray *array, uint64_t id)
{
    return id < array->len ? array->pdata[id] : NULL;
}

static inline void set_by_id(GPtrArray *array, uint64_t id, const void *object)
{
    if (id >= array->len)
        g_ptr_array_set_size(array, (int)id + 1);
    array->pdata[id] = (void *)object;
}

enum {
    PAYLOAD_MAX_VALUES = 2 * TACHO_MAX_FIELDS /* a start's and an end's */
};

/* Adds a SECTION_CATALOGUE's fields and types to an image's arrays, by id. Bad entries are left
 * out. */
void marker_types_add(struct pool *pool, GPtrArray *fields, GPtrArray *types,
                      struct cursor catalogue);

/* `first`, with those fields of `second` added whose keys it lacks. */
const struct marker_type *marker_types_merge(struct pool *pool, const struct marker_type *first,
                                             const struct marker_type *second);

/* The field's place, or field_count. `key` is the pool's. */
uint32_t marker_type_find(const struct marker_type *type, const char *key);

/* The recording's type that equals `like`, whose texts are the pool's and whose arrays need not
 * last. */
const struct marker_type *marker_type_publish(struct pool *pool, const struct marker_type *like);

/* Adds a copy of the string to one of the recording's lists, unless it is there. */
void pool_list_once(struct pool *pool, GPtrArray *list, const char *string);
