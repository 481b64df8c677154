#include "tool/analysis/heap_blocks.h"

#include "tool/analysis/order.h"
#include "tool/util/sorter.h"

#include <string.h>

enum {
    MAX_HALVES = 100000,
    SORTER_BYTES = 4 << 20,
};

/* A block of which one marker has been seen. Another thread's free can arrive first. */
struct half {
    const struct process *process;
    struct heap_block block;
};

struct heap_pairing {
    const struct scope *scope;
    GHashTable *halves;     /* a set */
    struct sorter *put_off; /* halves that the set had no room for; NULL while there are none */
    GArray *last_frees;     /* by thread: the id of its last free, which its rests follow */
    void (*block)(void *state, const struct heap_block *block);
    void *state;
};

static guint half_hash(const void *key)
{
    const struct half *half = key;
    return (guint)half->block.id * 2654435761U ^ half->process->index;
}

static gboolean half_equal(const void *left, const void *right)
{
    const struct half *a = left;
    const struct half *b = right;
    return a->process == b->process && a->block.id == b->block.id;
}

bool marker_is_of_heap(const struct marker_event *marker)
{
    const struct marker_type *type = marker->payload.type;
    return type && g_str_equal(type->name, HEAP_MARKER_TYPE) &&
           type->field_count >= HEAP_FIELD_COUNT;
}

bool recording_has_heap_markers(const struct recording *recording)
{
    for (guint i = 0; i < recording->sites->len; i++) {
        if (g_str_equal(((const struct site *)recording->sites->pdata[i])->name, HEAP_ALLOC_NAME))
            return true;
    }
    return false;
}

static void give(const struct heap_pairing *pairing, const struct heap_block *block)
{
    if (block->thread && scope_has_thread(pairing->scope, block->thread))
        pairing->block(pairing->state, block);
}

static uint64_t number_of(const struct marker_event *marker, int field)
{
    const struct value *value = &marker->payload.values[field];
    return value->kind == TACHO_VALUE_UINT ? value->natural : 0;
}

static void block_learn(struct heap_block *block, const struct marker_event *marker)
{
    if (g_str_equal(marker->name, HEAP_FREE_NAME)) {
        block->freer = marker->thread;
        block->freed_ns = marker->start_ns;
        return;
    }
    const struct value *name = &marker->payload.values[HEAP_FIELD_ALLOCATOR];
    block->thread = marker->thread;
    block->allocator = g_intern_string(name->kind == TACHO_VALUE_TEXT ? name->text : "?");
    block->stack = marker->stack;
    block->size_bytes = number_of(marker, HEAP_FIELD_BYTES);
    block->weight_bytes = number_of(marker, HEAP_FIELD_WEIGHT);
    block->allocated_ns = marker->start_ns;
    block->is_rest = g_str_equal(marker->name, HEAP_REST_NAME);
}

static void rest_link(GArray *last_frees, struct heap_block *block,
                      const struct marker_event *marker)
{
    g_array_set_size(last_frees, MAX(last_frees->len, marker->thread->index + 1));
    uint64_t *last_free = &g_array_index(last_frees, uint64_t, marker->thread->index);
    if (g_str_equal(marker->name, HEAP_FREE_NAME))
        *last_free = block->id;
    else if (block->is_rest)
        block->whole_id = *last_free;
}

static int compare_halves(const void *left, const void *right)
{
    const struct half *a = left;
    const struct half *b = right;
    return order_ascending(a->process->index, b->process->index)
               ?: order_ascending(a->block.id, b->block.id);
}

static void halves_put_off(struct heap_pairing *pairing)
{
    pairing->put_off = pairing->put_off ?: sorter_new(compare_halves, SORTER_BYTES);
    GHashTableIter all;
    g_hash_table_iter_init(&all, pairing->halves);
    for (void *half; g_hash_table_iter_next(&all, &half, NULL);)
        memcpy(sorter_add(pairing->put_off, sizeof(struct half)), half, sizeof(struct half));
    g_hash_table_remove_all(pairing->halves);
}

static struct heap_block halves_join(const struct heap_block *a, const struct heap_block *b)
{
    struct heap_block whole = b->thread ? *b : *a;
    const struct heap_block *freed = b->freer ? b : a;
    whole.freer = freed->freer;
    whole.freed_ns = freed->freed_ns;
    return whole;
}

static void give_put_off(struct heap_pairing *pairing)
{
    halves_put_off(pairing);
    for (const struct half *next = sorter_next(pairing->put_off); next;) {
        struct half half = *next;
        while ((next = sorter_next(pairing->put_off)) && half_equal(next, &half))
            half.block = halves_join(&half.block, &next->block);
        give(pairing, &half.block);
    }
}

static void give_unpaired(struct heap_pairing *pairing)
{
    if (pairing->put_off)
        give_put_off(pairing);
    GHashTableIter rest;
    g_hash_table_iter_init(&rest, pairing->halves);
    for (void *half; g_hash_table_iter_next(&rest, &half, NULL);)
        give(pairing, &((struct half *)half)->block);
}

void heap_pairing_add(void *state, const struct marker_event *marker)
{
    struct heap_pairing *pairing = state;
    if (!marker_is_of_heap(marker) || !scope_has_process(pairing->scope, marker->thread->process))
        return;
    struct half key = {marker->thread->process, {.id = number_of(marker, HEAP_FIELD_ID)}};
    if (key.block.id == 0)
        return;
    struct half *half = g_hash_table_lookup(pairing->halves, &key);
    if (!half) {
        if (g_hash_table_size(pairing->halves) == MAX_HALVES)
            halves_put_off(pairing);
        half = g_memdup2(&key, sizeof key);
        g_hash_table_add(pairing->halves, half);
    }
    block_learn(&half->block, marker);
    rest_link(pairing->last_frees, &half->block, marker);
    if (half->block.thread && half->block.freer) {
        give(pairing, &half->block);
        g_hash_table_remove(pairing->halves, half);
    }
}

struct heap_pairing *heap_pairing_new(const struct scope *scope, heap_block_taker *block,
                                      void *state)
{
    struct heap_pairing pairing = {
        scope, g_hash_table_new_full(half_hash, half_equal, g_free, NULL),
        NULL,  g_array_new(false, true, sizeof(uint64_t)),
        block, state};
    return g_memdup2(&pairing, sizeof pairing);
}

bool heap_pairing_read(struct heap_pairing *pairing, struct recording *recording,
                       const struct visitor *visitor, GError **error)
{
    /* Any thread may free a block. */
    struct filter filter = pairing->scope->filter;
    filter.threads = NULL;
    bool is_read = recording_read(recording, &filter, visitor, error);
    if (is_read)
        give_unpaired(pairing);
    is_read &= !pairing->put_off || sorter_finish(pairing->put_off, is_read ? error : NULL);
    g_hash_table_destroy(pairing->halves);
    g_array_unref(pairing->last_frees);
    g_free(pairing);
    return is_read;
}

bool heap_blocks_read(struct recording *recording, const struct scope *scope,
                      heap_block_taker *block, void *state, GError **error)
{
    struct heap_pairing *pairing = heap_pairing_new(scope, block, state);
    return heap_pairing_read(pairing, recording,
                             &(struct visitor){pairing, .marker = heap_pairing_add}, error);
}
