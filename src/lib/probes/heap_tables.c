#include "lib/probes/heap_tables.h"

#include "common/format/heap.h"
#include "lib/core/area.h"
#include "lib/core/catalogue.h"
#include "lib/core/recorder.h"
#include "lib/probes/heap_peak.h"

#include <string.h>

enum {
    BUCKET_COUNT = 1 << HEAP_BUCKET_BITS,
    BUCKET_CELLS = 12,
    INDEX_CELLS = 1 << 17,
    INDEX_PROBES = 32,
    /* Stacks without frames come from the slots' share of the pool, so that they still fit. */
    MAX_BARE_STACKS = 64,
};

/* A cell is empty at 0, claimed at CELL_CLAIMED, and otherwise has a block's address. Only the
 * owner of a block takes its sample out. */
#define CELL_CLAIMED UINTPTR_MAX

struct bucket {
    _Atomic uintptr_t blocks[BUCKET_CELLS];
    struct heap_sample samples[BUCKET_CELLS];
};

static struct tables {
    union {
        _Atomic uint8_t counts[BUCKET_COUNT];
        _Atomic uint64_t count_words[BUCKET_COUNT / sizeof(uint64_t)];
    };
    _Atomic uint32_t bare_stacks;
    _Atomic uint32_t index[INDEX_CELLS]; /* offsets of struct heap_stack */
    struct bucket buckets[BUCKET_COUNT];
} * _Atomic tables;

const _Atomic uint8_t *heap_tables_open(void)
{
    if (tables == NULL)
        tables = recorder_map_private(sizeof *tables);
    return tables != NULL ? tables->counts : NULL;
}

static bool stack_has_name(const struct heap_stack *stack, const char *allocator)
{
    return stack->name_bytes == strnlen(allocator, HEAP_NAME_MAX_BYTES) &&
           memcmp(stack->content, allocator, stack->name_bytes) == 0;
}

static bool stack_is(uint32_t offset, const char *allocator, struct encoded_stack encoded)
{
    const struct heap_stack *stack = region_at(recorder.region, offset);
    return stack->stack_bytes == encoded.size_bytes && stack_has_name(stack, allocator) &&
           memcmp(stack->content + stack->name_bytes, encoded.bytes, encoded.size_bytes) == 0;
}

static uint32_t stack_add(const char *allocator, struct encoded_stack encoded)
{
    size_t name_bytes = strnlen(allocator, HEAP_NAME_MAX_BYTES);
    bool is_bare = encoded.size_bytes == 0 && tables->bare_stacks++ < MAX_BARE_STACKS;
    size_t size_bytes =
        heap_stack_tail_offset(name_bytes, encoded.size_bytes) + sizeof(struct heap_stack_tail);
    uint32_t offset = pool_allocate(is_bare ? POOL_SLOTS : POOL_HEAP, (uint32_t)size_bytes);
    if (offset == 0)
        return 0;
    struct heap_stack *stack = region_at(recorder.region, offset);
    stack->name_bytes = (uint32_t)name_bytes;
    stack->stack_bytes = (uint32_t)encoded.size_bytes;
    memcpy(mempcpy(stack->content, allocator, name_bytes), encoded.bytes, encoded.size_bytes);
    heap_peak_join(stack, allocator);

    /* Pairs with the load in heap_dump(). */
    _Atomic uint32_t *newest = &recorder.region->newest_heap_stack;
    uint32_t older = atomic_load(newest);
    do
        stack->older = older;
    while (!atomic_compare_exchange_weak(newest, &older, offset));
    return offset;
}

static uint32_t hash_add(uint32_t hash, const void *bytes, size_t size_bytes)
{
    for (size_t i = 0; i < size_bytes; i++)
        hash = (hash ^ ((const uint8_t *)bytes)[i]) * 16777619U;
    return hash ^ hash >> 16;
}

/* Returns 0 if there is no room, and then sets *is_crowded if the index is what lacks it. */
static uint32_t stack_intern(const char *allocator, struct encoded_stack encoded, bool *is_crowded)
{
    uint32_t hash = hash_add(2166136261U, allocator, strnlen(allocator, HEAP_NAME_MAX_BYTES));
    hash = hash_add(hash, encoded.bytes, encoded.size_bytes);
    for (uint32_t probe = 0; probe < INDEX_PROBES; probe++) {
        _Atomic uint32_t *cell = &tables->index[(hash + probe) % INDEX_CELLS];
        uint32_t offset = atomic_load(cell);
        if (offset == 0) {
            uint32_t added = stack_add(allocator, encoded);
            atomic_compare_exchange_strong(cell, &offset, added);
            return added;
        }
        if (stack_is(offset, allocator, encoded))
            return offset;
    }
    *is_crowded = true;
    return 0;
}

uint32_t heap_stack_find(const char *allocator, struct encoded_stack stack)
{
    bool is_crowded = false;
    uint32_t offset = stack.size_bytes != 0 ? stack_intern(allocator, stack, &is_crowded) : 0;
    if (offset != 0)
        return offset;
    offset = stack_intern(allocator, (struct encoded_stack){.bytes = (uint8_t *)""}, &is_crowded);
    _Static_assert(INDEX_CELLS == 131072, "the notice states the limit");
    if (is_crowded)
        catalogue_notice("Some heap samples lack their stack or are left out, because a process "
                         "keeps at most about 100,000 different ones; raise heap_interval=.");
    else if (offset == 0)
        catalogue_notice_no_room("Some heap samples had no room and are left out");
    else if (stack.size_bytes != 0)
        catalogue_notice_no_room("Some heap samples lack their stack, for want of room");
    return offset;
}

bool heap_live_add(const void *block, const struct heap_sample *sample)
{
    uint32_t index = heap_bucket_of(block);
    struct bucket *bucket = &tables->buckets[index];
    for (int i = 0; i < BUCKET_CELLS; i++) {
        uintptr_t empty = 0;
        if (atomic_load(&bucket->blocks[i]) != 0 ||
            !atomic_compare_exchange_strong(&bucket->blocks[i], &empty, CELL_CLAIMED))
            continue;
        bucket->samples[i] = *sample;
        tables->counts[index]++;
        /* Pairs with the loads of the cell below. */
        atomic_store(&bucket->blocks[i], (uintptr_t)block);
        return true;
    }
    return false;
}

/* A pool's first block has the address of the pool's own memory, so the name has to match too. */
static bool cell_take(uint32_t index, int cell, uintptr_t block, const char *allocator,
                      struct heap_sample *sample)
{
    struct bucket *bucket = &tables->buckets[index];
    uint32_t stack = __atomic_load_n(&bucket->samples[cell].stack, __ATOMIC_RELAXED);
    if (!stack_has_name(region_at(recorder.region, stack), allocator) ||
        !atomic_compare_exchange_strong(&bucket->blocks[cell], &block, CELL_CLAIMED))
        return false;
    *sample = bucket->samples[cell];
    tables->counts[index]--;
    atomic_store(&bucket->blocks[cell], 0);
    return true;
}

bool heap_live_take(const char *allocator, const void *block, struct heap_sample *sample)
{
    uint32_t index = heap_bucket_of(block);
    for (int i = 0; block != NULL && (uintptr_t)block != CELL_CLAIMED && i < BUCKET_CELLS; i++) {
        if (atomic_load(&tables->buckets[index].blocks[i]) == (uintptr_t)block &&
            cell_take(index, i, (uintptr_t)block, allocator, sample))
            return true;
    }
    return false;
}

void heap_live_take_range(const char *allocator, uintptr_t start, size_t size_bytes,
                          void (*taken)(const char *allocator, const struct heap_sample *sample))
{
    struct tables *open = tables;
    for (uint32_t index = 0; open != NULL && index < BUCKET_COUNT; index++) {
        if (index % sizeof(uint64_t) == 0 && open->count_words[index / sizeof(uint64_t)] == 0) {
            index += sizeof(uint64_t) - 1;
            continue;
        }
        for (int i = 0; open->counts[index] != 0 && i < BUCKET_CELLS; i++) {
            uintptr_t block = atomic_load(&open->buckets[index].blocks[i]);
            struct heap_sample sample;
            if (block != 0 && block != CELL_CLAIMED && block - start < size_bytes &&
                cell_take(index, i, block, allocator, &sample))
                taken(allocator, &sample);
        }
    }
}
