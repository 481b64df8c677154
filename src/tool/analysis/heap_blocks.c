#include "tool/analysis/heap_blocks.h"

/* A block of which one marker has been seen. Another thread's free can arrive first. */
struct half {
    const struct process *process;
    struct heap_block block;
};

struct pairing_up {
    const struct scope *scope;
    GHashTable *halves; /* a set */
    void (*block)(void *state, const struct heap_block *block);
    void (*total)(void *state, const struct heap_total *total);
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

static void give(const struct pairing_up *pairing, const struct heap_block *block)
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
}

static void add_marker(void *state, const struct marker_event *marker)
{
    struct pairing_up *pairing = state;
    if (!marker_is_of_heap(marker) || !scope_has_process(pairing->scope, marker->thread->process))
        return;
    struct half key = {marker->thread->process, {.id = number_of(marker, HEAP_FIELD_ID)}};
    if (key.block.id == 0)
        return;
    struct half *half = g_hash_table_lookup(pairing->halves, &key);
    if (!half) {
        half = g_memdup2(&key, sizeof key);
        g_hash_table_add(pairing->halves, half);
    }
    block_learn(&half->block, marker);
    if (half->block.thread && half->block.freer) {
        give(pairing, &half->block);
        g_hash_table_remove(pairing->halves, half);
    }
}

static void add_total(void *state, const struct heap_total *total)
{
    struct pairing_up *pairing = state;
    pairing->total(pairing->state, total);
}

bool heap_blocks_read(struct recording *recording, const struct scope *scope,
                      void (*block)(void *state, const struct heap_block *block),
                      void (*total)(void *state, const struct heap_total *total), void *state,
                      GError **error)
{
    g_autoptr(GHashTable) halves = g_hash_table_new_full(half_hash, half_equal, g_free, NULL);
    struct pairing_up pairing = {scope, halves, block, total, state};
    struct visitor visitor = {&pairing, .marker = block ? add_marker : NULL,
                              .heap = total ? add_total : NULL};
    /* Any thread may free a block. */
    struct filter filter = {.from_ns = scope->filter.from_ns, .to_ns = scope->filter.to_ns};
    if (!recording_read(recording, &filter, &visitor, error))
        return false;

    GHashTableIter rest;
    g_hash_table_iter_init(&rest, halves);
    for (void *half; g_hash_table_iter_next(&rest, &half, NULL);)
        give(&pairing, &((struct half *)half)->block);
    return true;
}
