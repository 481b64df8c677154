/* An open-addressed table whose cells are written once. It is never more than half full. */
#include "lib/api/uprofiler/shapes.h"

#include "common/format/trace_event.h"
#include "lib/core/arena.h"

#include <stdatomic.h>
#include <string.h>

enum {
    MAX_SHAPES = 1024,
    CELL_COUNT = 2 * MAX_SHAPES,
    MAX_TEXT_BYTES = 1024,
};

struct known_shape {
    struct shape shape;
    struct shape_site site;
    char text[];
};

static struct known_shape *_Atomic cells[CELL_COUNT];
static _Atomic uint32_t shape_count;

void shape_site_init(struct shape_site *site, const struct shape *shape)
{
    *site = (struct shape_site){
        .marker = TACHO_MARKER_INIT(shape->name, shape->category, &site->type),
        .type = {.size = sizeof site->type,
                 .field_size = sizeof *site->fields,
                 .fields = site->fields,
                 .field_count = shape->key_count,
                 .name = shape->is_gauge ? "Track" : TRACE_EVENT_TYPE_NAME},
    };
    if (shape->is_gauge)
        site->marker.kind = TACHO_SITE_GAUGE_;
    for (size_t i = 0; i < shape->key_count; i++) {
        site->fields[i].key = shape->keys[i];
        site->fields[i].type = shape->is_gauge ? TACHO_FIELD_DOUBLE : TACHO_FIELD_ANY;
    }
}

static uint64_t hash_text(uint64_t hash, const char *text)
{
    do
        hash = (hash ^ (uint8_t)*text) * UINT64_C(0x100000001b3);
    while (*text++);
    return hash;
}

uint64_t shape_hash(const struct shape *shape)
{
    uint64_t hash = hash_text(UINT64_C(0xcbf29ce484222325), shape->name);
    for (size_t i = 0; i < shape->key_count; i++)
        hash = hash_text(hash, shape->keys[i]);
    return hash ^ hash >> 32;
}

static bool shapes_equal(const struct shape *a, const struct shape *b)
{
    if (a->category != b->category || a->is_gauge != b->is_gauge || a->key_count != b->key_count)
        return false;
    for (size_t i = 0; i < a->key_count; i++)
        if (strcmp(a->keys[i], b->keys[i]) != 0)
            return false;
    return strcmp(a->name, b->name) == 0;
}

static size_t shape_text_bytes(const struct shape *shape)
{
    size_t text_bytes = strlen(shape->name) + 1;
    for (size_t i = 0; i < shape->key_count; i++)
        text_bytes += strlen(shape->keys[i]) + 1;
    return text_bytes;
}

static bool shape_count_take(void)
{
    uint32_t count = atomic_load(&shape_count);
    while (count < MAX_SHAPES)
        if (atomic_compare_exchange_weak(&shape_count, &count, count + 1))
            return true;
    return false;
}

static struct known_shape *known_shape_create(const struct shape *shape)
{
    size_t text_bytes = shape_text_bytes(shape);
    if (text_bytes > MAX_TEXT_BYTES || !shape_count_take())
        return NULL;
    struct known_shape *known = arena_allocate(sizeof *known + text_bytes);
    if (known == NULL)
        return NULL;

    known->shape = *shape;
    known->shape.name = known->text;
    char *at = stpcpy(known->text, shape->name) + 1;
    for (size_t i = 0; i < shape->key_count; i++) {
        known->shape.keys[i] = at;
        at = stpcpy(at, shape->keys[i]) + 1;
    }
    shape_site_init(&known->site, &known->shape);
    return known;
}

struct shape_site *shape_site_find(const struct shape *shape)
{
    struct known_shape *own = NULL;
    for (uint64_t index = shape_hash(shape);; index++) {
        _Atomic(struct known_shape *) *cell = &cells[index % CELL_COUNT];
        /* Pairs with the release in the exchange below. */
        struct known_shape *known = atomic_load_explicit(cell, memory_order_acquire);
        if (known == NULL) {
            own = own != NULL ? own : known_shape_create(shape);
            if (own == NULL)
                return NULL;
            if (atomic_compare_exchange_strong(cell, &known, own))
                return &own->site;
        }
        if (!shapes_equal(&known->shape, shape))
            continue;
        if (own != NULL) {
            arena_free(own, sizeof *own + shape_text_bytes(shape));
            atomic_fetch_sub(&shape_count, 1);
        }
        return &known->site;
    }
}
