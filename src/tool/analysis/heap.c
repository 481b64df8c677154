/* Pairs allocation and free markers into blocks, then sums blocks or totals by stack. */
#include "tool/analysis/heap.h"

#include "tool/analysis/order.h"
#include "tool/util/sorter.h"

#include <math.h>
#include <string.h>

enum {
    MAX_PLAIN_LABEL_BYTES = 63,
    MAX_HALVES = 100000,
    SORTER_BYTES = 4 << 20,
};

/* A block of which one marker has been seen. Another thread's free can arrive first. */
struct half {
    const struct process *process;
    struct heap_block block;
};

struct pairing {
    const struct scope *scope;
    GHashTable *halves;     /* a set */
    struct sorter *put_off; /* halves that the set had no room for; NULL while there are none */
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

static void give(const struct pairing *pairing, const struct heap_block *block)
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

static int compare_halves(const void *left, const void *right)
{
    const struct half *a = left;
    const struct half *b = right;
    return order_ascending(a->process->index, b->process->index)
               ?: order_ascending(a->block.id, b->block.id);
}

static void halves_put_off(struct pairing *pairing)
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

static void give_put_off(struct pairing *pairing)
{
    halves_put_off(pairing);
    for (const struct half *next = sorter_next(pairing->put_off); next;) {
        struct half half = *next;
        while ((next = sorter_next(pairing->put_off)) && half_equal(next, &half))
            half.block = halves_join(&half.block, &next->block);
        give(pairing, &half.block);
    }
}

static void give_unpaired(struct pairing *pairing)
{
    if (pairing->put_off)
        give_put_off(pairing);
    GHashTableIter rest;
    g_hash_table_iter_init(&rest, pairing->halves);
    for (void *half; g_hash_table_iter_next(&rest, &half, NULL);)
        give(pairing, &((struct half *)half)->block);
}

static void add_marker(void *state, const struct marker_event *marker)
{
    struct pairing *pairing = state;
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
    if (half->block.thread && half->block.freer) {
        give(pairing, &half->block);
        g_hash_table_remove(pairing->halves, half);
    }
}

static void forward_total(void *state, const struct heap_total *total)
{
    struct pairing *pairing = state;
    pairing->total(pairing->state, total);
}

bool heap_blocks_read(struct recording *recording, const struct scope *scope,
                      void (*block)(void *state, const struct heap_block *block),
                      void (*total)(void *state, const struct heap_total *total), void *state,
                      GError **error)
{
    g_autoptr(GHashTable) halves = g_hash_table_new_full(half_hash, half_equal, g_free, NULL);
    struct pairing pairing = {scope, halves, NULL, block, total, state};
    struct visitor visitor = {&pairing, .marker = block ? add_marker : NULL,
                              .heap = total ? forward_total : NULL};
    /* Any thread may free a block. */
    struct filter filter = {.from_ns = scope->filter.from_ns, .to_ns = scope->filter.to_ns};
    bool is_read = recording_read(recording, &filter, &visitor, error);
    if (is_read)
        give_unpaired(&pairing);
    return (!pairing.put_off || sorter_finish(pairing.put_off, is_read ? error : NULL)) && is_read;
}

/* Adds up uses that have the same key. */
struct grouping {
    GArray *uses;
    GHashTable *positions; /* by key, plus 1 */
};

struct gathering {
    const struct scope *scope;
    struct heap *heap;
    struct grouping grouping;
    const struct heap_spill *spill; /* may be NULL */
};

static struct grouping grouping_new(void)
{
    return (struct grouping){g_array_new(false, false, sizeof(struct heap_use)),
                             g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL)};
}

static void amount_add(struct heap_amount *sum, const struct heap_amount *amount)
{
    sum->bytes += amount->bytes;
    sum->block_parts += amount->block_parts;
    sum->variance += amount->variance;
}

static void grouping_add(struct grouping *grouping, const struct heap_use *use, const char *label)
{
    g_autofree char *key = g_strdup_printf("%u %zu %s%s", use->process->index,
                                           strlen(use->allocator), use->allocator, label);
    guint position = GPOINTER_TO_UINT(g_hash_table_lookup(grouping->positions, key));
    if (position == 0) {
        g_array_append_val(grouping->uses, *use);
        g_hash_table_insert(grouping->positions, g_steal_pointer(&key),
                            GUINT_TO_POINTER(grouping->uses->len));
        return;
    }
    struct heap_use *sum = &g_array_index(grouping->uses, struct heap_use, position - 1);
    amount_add(&sum->allocated, &use->allocated);
    amount_add(&sum->live, &use->live);
}

static void gathering_add(struct gathering *gathering, const struct heap_use *use)
{
    if (stack_is_passing(use->stack)) {
        gathering->spill->add(gathering->spill->state, use);
        return;
    }
    char label[16];
    g_snprintf(label, sizeof label, "%u", use->stack ? use->stack->index + 1 : 0);
    grouping_add(&gathering->grouping, use, label);
}

static bool totals_apply(const struct scope *scope, const struct process *process)
{
    return process->has_heap_totals && scope_is_whole_processes(scope);
}

static uint64_t less(uint64_t whole, uint64_t part)
{
    return whole - MIN(whole, part);
}

static void add_total(void *state, const struct heap_total *total)
{
    struct gathering *gathering = state;
    if (!scope_has_process(gathering->scope, total->process) ||
        !totals_apply(gathering->scope, total->process))
        return;
    struct heap_amount live = {less(total->allocated.bytes, total->freed.bytes),
                               less(total->allocated.block_parts, total->freed.block_parts),
                               less(total->allocated.variance, total->freed.variance)};
    gathering_add(gathering, &(struct heap_use){total->process, total->allocator, total->stack,
                                                total->allocated, live});
}

static void add_block(void *state, const struct heap_block *block)
{
    struct gathering *gathering = state;
    if (totals_apply(gathering->scope, block->thread->process))
        return;
    struct heap_amount amount = heap_amount_of(block->size_bytes, block->weight_bytes);
    struct heap_amount allocated = amount;
    allocated.bytes = block->is_rest ? 0 : amount.bytes;
    gathering->heap->uses_markers = true;
    gathering_add(gathering,
                  &(struct heap_use){block->thread->process, block->allocator, block->stack,
                                     allocated, block->freer ? (struct heap_amount){0} : amount});
}

struct heap *heap_read(struct recording *recording, const struct scope *scope, GError **error)
{
    return heap_read_spilling(recording, scope, NULL, error);
}

struct heap *heap_read_spilling(struct recording *recording, const struct scope *scope,
                                const struct heap_spill *spill, GError **error)
{
    bool needs_totals = false;
    bool needs_markers = false;
    for (guint i = 0; i < recording->processes->len; i++) {
        const struct process *process = recording->processes->pdata[i];
        if (scope_has_process(scope, process))
            *(totals_apply(scope, process) ? &needs_totals : &needs_markers) = true;
    }
    needs_markers &= recording_has_heap_markers(recording);

    struct gathering gathering = {scope, g_new0(struct heap, 1), grouping_new(), spill};
    gathering.heap->uses = gathering.grouping.uses;
    struct visitor totals = {&gathering, .heap = add_total, .takes_passing_stacks = spill != NULL};
    if (needs_markers ? !heap_blocks_read(recording, scope, add_block, add_total, &gathering, error)
                      : needs_totals && !recording_read(recording, &scope->filter, &totals, error))
        g_clear_pointer(&gathering.heap, heap_free);
    g_hash_table_destroy(gathering.grouping.positions);
    return gathering.heap;
}

void heap_free(struct heap *heap)
{
    g_array_unref(heap->uses);
    g_free(heap);
}

static int compare_uses(const void *left, const void *right, void *order)
{
    const struct heap_use *a = left;
    const struct heap_use *b = right;
    int by_live = order_descending(a->live.bytes, b->live.bytes);
    int by_allocated = order_descending(a->allocated.bytes, b->allocated.bytes);
    int by_size = *(enum heap_order *)order == HEAP_BY_LIVE ? by_live ?: by_allocated
                                                            : by_allocated ?: by_live;
    return by_size
               ?: order_ascending(a->stack ? a->stack->index : 0, b->stack ? b->stack->index : 0);
}

GArray *heap_rank(const struct heap *heap, heap_labeller *labeller, enum heap_order order)
{
    struct grouping grouping = grouping_new();
    g_autoptr(GString) label = g_string_new(NULL);
    for (guint i = 0; i < heap->uses->len; i++) {
        const struct heap_use *use = &g_array_index(heap->uses, struct heap_use, i);
        g_string_truncate(label, 0);
        if (labeller && use->stack)
            labeller(label, use->stack);
        /* A label can be a whole stack, and the table holds them all. */
        g_autofree char *digest =
            label->len > MAX_PLAIN_LABEL_BYTES
                ? g_compute_checksum_for_string(G_CHECKSUM_SHA256, label->str, (gssize)label->len)
                : NULL;
        grouping_add(&grouping, use, digest ?: label->str);
    }
    g_hash_table_destroy(grouping.positions);
    g_array_sort_with_data(grouping.uses, compare_uses, &order);
    return grouping.uses;
}

uint64_t heap_amount_margin(const struct heap_amount *amount)
{
    return (uint64_t)(2 * 1024 * sqrt((double)amount->variance));
}
