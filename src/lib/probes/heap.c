/* The sampling heap profiler: its tables, how it hooks the allocator, and the sampling itself. */
#include "lib/probes/heap.h"

#include "common/format/heap.h"
#include "lib/api/markers.h"
#include "lib/api/saved_stacks.h"
#include "lib/core/area.h"
#include "lib/core/catalogue.h"
#include "lib/core/own_stack.h"
#include "lib/core/registry.h"
#include "lib/core/stacks.h"
#include "lib/probes/timed_calls.h"

#include <tacho/categories.h>
#include <tacho/heap.h>

#include <dlfcn.h>
#include <link.h>
#include <stdbool.h>
#include <stdlib.h>
#include <string.h>

/* The heap profiler's two tables: the totals by stack, and the samples that are live.
 *
 * Neither takes a lock. A forked child finds both empty, so it counts only its own allocations.
 */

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

/* Makes the tables if need be, and returns the counts of struct heap_rules, or NULL. */
static const _Atomic uint8_t *heap_tables_open(void)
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
    uint32_t offset =
        pool_allocate(is_bare ? POOL_SLOTS : POOL_HEAP,
                      (uint32_t)(sizeof(struct heap_stack) + name_bytes + encoded.size_bytes));
    if (offset == 0)
        return 0;
    struct heap_stack *stack = region_at(recorder.region, offset);
    stack->name_bytes = (uint32_t)name_bytes;
    stack->stack_bytes = (uint32_t)encoded.size_bytes;
    memcpy(mempcpy(stack->content, allocator, name_bytes), encoded.bytes, encoded.size_bytes);

    /* Pairs with the load in state_dump_heap(). */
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

/* The offset of the totals for this name and stack. Without room, the offset of those for the name
 * and no stack, or else 0. */
static uint32_t heap_stack_find(const char *allocator, struct encoded_stack stack)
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

/* Returns false if there is no room. */
static bool heap_live_add(const void *block, const struct heap_sample *sample)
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

/* Removes the block's sample, if it has one. */
static bool heap_live_take(const char *allocator, const void *block, struct heap_sample *sample)
{
    uint32_t index = heap_bucket_of(block);
    for (int i = 0; block != NULL && (uintptr_t)block != CELL_CLAIMED && i < BUCKET_CELLS; i++) {
        if (atomic_load(&tables->buckets[index].blocks[i]) == (uintptr_t)block &&
            cell_take(index, i, (uintptr_t)block, allocator, sample))
            return true;
    }
    return false;
}

/* Removes the samples of the blocks in a range, and calls `taken` for each. */
static void heap_live_take_range(const char *allocator, uintptr_t start, size_t size_bytes,
                                 void (*taken)(const char *allocator,
                                               const struct heap_sample *sample))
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

/* Finds out how the program's allocations can be observed: through jemalloc's hooks, through the
 * preload library's wrappers, or not at all.
 *
 * jemalloc has its own operator new, and mallocx and its kin, which never reach malloc. Wrappers
 * for those would make programs that test for such names believe in a jemalloc that is not
 * there. So it is asked to report its calls, at the price of its fast path.
 */

#define IF_LOADED extern __attribute__((weak, visibility("default")))

IF_LOADED int mallctl(const char *name, void *old, size_t *old_bytes, void *new, size_t new_bytes);
IF_LOADED void *mallocx(size_t size_bytes, int flags);
IF_LOADED void dallocx(void *block, int flags);

/* What "experimental.hooks.install" takes since jemalloc 5.2, and its numbers for calls. */
struct jemalloc_hooks {
    void (*allocated)(void *extra, int call, void *block, uintptr_t result, uintptr_t *arguments);
    void (*freed)(void *extra, int call, void *block, uintptr_t *arguments);
    void (*resized)(void *extra, int call, void *block, size_t old_bytes, size_t new_bytes,
                    uintptr_t result, uintptr_t *arguments);
    void *extra;
};

enum {
    JEMALLOC_POSIX_MEMALIGN = 1,
    JEMALLOC_ALIGNED_ALLOC = 2,
    JEMALLOC_CALLOC = 3,
    JEMALLOC_MEMALIGN = 4,
    JEMALLOC_RESIZE_XALLOCX = 2,
};

/* The calls after mallocx reallocate. Its number differs between versions, so it is learnt. */
static _Atomic int mallocx_call = 6;
static _Atomic bool is_own_library;

static THREAD_LOCAL bool is_learning;

static size_t size_asked(int call, const uintptr_t *arguments)
{
    if (call == JEMALLOC_POSIX_MEMALIGN)
        return arguments[2];
    if (call == JEMALLOC_CALLOC)
        return arguments[0] * arguments[1];
    bool is_second = call == JEMALLOC_ALIGNED_ALLOC || call == JEMALLOC_MEMALIGN ||
                     call > atomic_load_explicit(&mallocx_call, memory_order_relaxed);
    return arguments[is_second];
}

static inline __attribute__((always_inline)) void block_count(const void *block, size_t size_bytes)
{
    if (!heap_passes(&heap_rules, size_bytes))
        heap_allocated(&(struct heap_allocation){HEAP_MALLOC, block, size_bytes,
                                                 (uintptr_t)__builtin_dwarf_cfa(), is_own_library});
}

/* NOLINTBEGIN(readability-non-const-parameter): the types are jemalloc's. */

static void on_allocated(void *extra, int call, void *block, uintptr_t result, uintptr_t *arguments)
{
    (void)extra;
    if (UNLIKELY(is_learning))
        mallocx_call = call;
    /* After a failure, this one's block is whatever the caller's pointer held before. */
    bool has_failed = call == JEMALLOC_POSIX_MEMALIGN && result != 0;
    block_count(has_failed ? NULL : block, size_asked(call, arguments));
}

static void on_freed(void *extra, int call, void *block, uintptr_t *arguments)
{
    (void)extra, (void)call, (void)arguments;
    if (heap_may_be_sampled(&heap_rules, block))
        heap_freed(HEAP_MALLOC, block);
}

static void on_resized(void *extra, int call, void *block, size_t old_bytes, size_t new_bytes,
                       uintptr_t result, uintptr_t *arguments)
{
    (void)extra, (void)result;
    if (call == JEMALLOC_RESIZE_XALLOCX && new_bytes == old_bytes)
        return;
    heap_freed(HEAP_MALLOC, block);
    block_count(block, call == JEMALLOC_RESIZE_XALLOCX ? new_bytes : arguments[1]);
}

/* NOLINTEND(readability-non-const-parameter) */

static bool jemalloc_hook(void)
{
    struct dl_find_object found;
    is_own_library = _dl_find_object((void *)mallctl, &found) == 0 &&
                     strstr(found.dlfo_link_map->l_name, "jemalloc") != NULL;

    struct jemalloc_hooks hooks = {on_allocated, on_freed, on_resized, NULL};
    void *handle;
    size_t handle_bytes = sizeof handle;
    if (mallocx == NULL || dallocx == NULL ||
        mallctl("experimental.hooks.install", &handle, &handle_bytes, &hooks, sizeof hooks) != 0)
        return false;
    is_learning = true;
    void *block = mallocx(1, 0);
    is_learning = false;
    if (block != NULL)
        dallocx(block, 0);
    return true;
}

/* Whether a call of malloc counts down, under the rules in force. */
static bool malloc_is_heard(void)
{
    uint64_t left_bytes = tacho_heap_left_;
    volatile uint64_t *left = &tacho_heap_left_;
    *left = UINT64_MAX;
    void *volatile block = malloc(1);
    bool is_heard = *left != UINT64_MAX;
    *left = left_bytes;
    free(block);
    return is_heard;
}

static enum source {
    SOURCE_UNKNOWN,
    SOURCE_NONE,
    SOURCE_HOOKS,
    SOURCE_WRAPPERS,
    SOURCE_OLD_JEMALLOC,
} source;

static enum source source_find(void)
{
    bool is_hooked = mallctl != NULL && jemalloc_hook();
    if (is_hooked && malloc_is_heard())
        return SOURCE_HOOKS;
    heap_wrapper_rules.bucket_counts = heap_rules.bucket_counts;
    heap_wrapper_rules.interval_bytes = heap_rules.interval_bytes;
    if (!malloc_is_heard())
        return SOURCE_NONE;
    return mallctl != NULL && !is_hooked ? SOURCE_OLD_JEMALLOC : SOURCE_WRAPPERS;
}

/* Under the profiler's lock, while heap_rules samples. Installs the hooks at the first call,
 * leaves a notice of what cannot be observed, and returns whether the wrappers are to count. */
static bool heap_sources_connect(bool may_allocate)
{
    if (source == SOURCE_UNKNOWN && may_allocate)
        source = source_find();
    if (source == SOURCE_NONE)
        catalogue_notice("The heap figures leave out malloc. It is sampled under `tacho run` and "
                         "`tacho exec`, unless the program has a malloc of its own or preloads "
                         "one; that can call tacho_heap_alloc().");
    if (source == SOURCE_OLD_JEMALLOC)
        catalogue_notice("The heap figures leave out operator new and mallocx, for which jemalloc "
                         "5.2 or later is needed.");
    return source == SOURCE_WRAPPERS || source == SOURCE_OLD_JEMALLOC;
}

TACHO_MARKER_TYPE(heap_type, (HEAP_MARKER_TYPE, .table_label = "{allocator} {bytes}"),
                  TACHO_TEXT("allocator", .label = "Allocator",
                             .format = TACHO_FORMAT_UNIQUE_STRING),
                  TACHO_U64("id", .label = "Sample"),
                  TACHO_U64("bytes", .label = "Size", .format = TACHO_FORMAT_BYTES),
                  TACHO_U64("weight", .label = "Stands for", .format = TACHO_FORMAT_BYTES));

static tacho_marker alloc_site =
    TACHO_MARKER_INIT(HEAP_ALLOC_NAME, &tacho_category_memory, &heap_type);
static tacho_marker free_site =
    TACHO_MARKER_INIT(HEAP_FREE_NAME, &tacho_category_memory, &heap_type);

_Alignas(64) struct heap_rules heap_rules;
_Alignas(64) struct heap_rules heap_wrapper_rules;

THREAD_LOCAL uint64_t tacho_heap_left_;

/* The interval that holds the next sampled byte. A new thread's is empty and has no weight. */
static THREAD_LOCAL struct stretch {
    uint64_t random;
    uint32_t size_bytes;
    uint32_t rest_bytes; /* from that byte to its end */
    uint32_t generation;
} stretch;

static _Atomic uint64_t last_id;

/* SplitMix64. */
static uint64_t random_next(void)
{
    uint64_t bits = stretch.random += UINT64_C(0x9e3779b97f4a7c15);
    bits = (bits ^ bits >> 30) * UINT64_C(0xbf58476d1ce4e5b9);
    bits = (bits ^ bits >> 27) * UINT64_C(0x94d049bb133111eb);
    return bits ^ bits >> 31;
}

/* Counts down a block below the interval, and returns its weight. */
static uint32_t weight_draw(uint64_t size_bytes, uint32_t interval_bytes)
{
    if (stretch.generation != recorder_generation()) {
        stretch.generation = recorder_generation();
        stretch.random =
            recorder.region->identity.region_id ^ recorder_now() << 16 ^ (uintptr_t)&stretch;
    }
    uint32_t weight_bytes = 0;
    uint64_t left_bytes = tacho_heap_left_;
    while (size_bytes > left_bytes) {
        uint32_t drawn = (uint32_t)((random_next() >> 32) * interval_bytes >> 32);
        weight_bytes += stretch.size_bytes;
        left_bytes += stretch.rest_bytes + drawn;
        stretch.size_bytes = interval_bytes;
        stretch.rest_bytes = interval_bytes - drawn;
    }
    tacho_heap_left_ = left_bytes - size_bytes;
    return weight_bytes;
}

static uint64_t sample_weight(const struct heap_sample *sample)
{
    return sample->weight_bytes ?: sample->size_bytes;
}

static void sample_count(const struct heap_sample *sample, bool is_freed)
{
    struct heap_stack *stack = region_at(recorder.region, sample->stack);
    struct heap_counters *counters = is_freed ? &stack->freed : &stack->allocated;
    struct heap_amount amount = heap_amount_of(sample->size_bytes, sample_weight(sample));
    counters->block_parts += amount.block_parts;
    counters->variance += amount.variance;
    counters->bytes += amount.bytes;
}

/* Takes the stack, which may be NULL. */
static void sample_mark(tacho_marker *site, const char *allocator, const struct heap_sample *sample,
                        tacho_stack *stack)
{
    char name[HEAP_NAME_MAX_BYTES + 1] = "";
    memcpy(name, allocator, strnlen(allocator, HEAP_NAME_MAX_BYTES));
    tacho_value values[HEAP_FIELD_COUNT] = {
        [HEAP_FIELD_ALLOCATOR] = tacho_text(name),
        [HEAP_FIELD_ID] = tacho_uint(sample->id),
        [HEAP_FIELD_BYTES] = tacho_uint(sample->size_bytes),
        [HEAP_FIELD_WEIGHT] = tacho_uint(sample_weight(sample)),
    };
    marker_emit(site, &(tacho_marker_options){sizeof(tacho_marker_options), .take_stack = stack},
                values, HEAP_FIELD_COUNT, (uintptr_t)__builtin_dwarf_cfa());
}

struct release {
    const char *allocator;
    const struct heap_sample *sample;
};

static void release_mark(void *pointer)
{
    const struct release *release = pointer;
    sample_mark(&free_site, release->allocator, release->sample, NULL);
}

static void sample_release(const char *allocator, const struct heap_sample *sample)
{
    sample_count(sample, true);
    if (thread_may_record_calls())
        own_stack_call(release_mark, &(struct release){allocator, sample});
}

static void innermost_module_drop(struct stack_workspace *workspace)
{
    uint32_t module = workspace->count ? frame_module(workspace->frames[workspace->count - 1]) : 0;
    while (workspace->count > 1 && frame_module(workspace->frames[workspace->count - 1]) == module)
        workspace->count--;
}

/* One walk serves the totals and the marker. May return NULL. */
static tacho_stack *stack_capture(const struct heap_allocation *allocation)
{
    struct live_thread *thread = thread_current();
    struct stack_workspace *workspace =
        thread ? stack_capture_here(thread, TACHO_STACK_FULL, allocation->caller_sp) : NULL;
    if (workspace == NULL)
        return NULL;
    if (allocation->hides_module)
        innermost_module_drop(workspace);
    tacho_stack *stack = tacho_stack_capture(TACHO_STACK_NONE);
    if (stack != NULL)
        saved_stack_replace(stack, thread, workspace);
    workspace_return(workspace);
    return stack;
}

struct draw {
    const struct heap_allocation *allocation;
    uint32_t weight_bytes;
};

static void sample_take(void *pointer)
{
    const struct draw *draw = pointer;
    const struct heap_allocation *allocation = draw->allocation;
    /* A sample that is still there had a free that nobody reported. */
    heap_freed(allocation->allocator, allocation->block);

    tacho_stack *stack = stack_capture(allocation);
    struct heap_sample sample = {
        .id = ++last_id,
        .size_bytes = allocation->size_bytes,
        .weight_bytes = draw->weight_bytes,
        .stack = heap_stack_find(allocation->allocator, saved_stack_read(stack)),
    };
    if (sample.stack == 0) {
        tacho_stack_free(stack);
        return;
    }
    sample_count(&sample, false);
    sample_mark(&alloc_site, allocation->allocator, &sample, stack);
    if (!heap_live_add(allocation->block, &sample)) {
        catalogue_notice("The figures of the live heap are too low: samples that found no room "
                         "count as freed. Raise heap_interval=.");
        sample_release(allocation->allocator, &sample);
    }
}

void heap_allocated(const struct heap_allocation *allocation)
{
    /* Pairs with the store in heap_configure(), which follows the making of the tables. */
    uint32_t interval_bytes = (uint32_t)atomic_load(&heap_rules.interval_bytes);
    if (interval_bytes == 0 || !registry_is_current())
        return;
    bool is_large = allocation->size_bytes >= interval_bytes;
    uint32_t weight_bytes = is_large ? 0 : weight_draw(allocation->size_bytes, interval_bytes);
    if (allocation->block == NULL || (!is_large && weight_bytes == 0) || !thread_may_record_calls())
        return;
    own_stack_call(sample_take, &(struct draw){allocation, weight_bytes});
}

void heap_freed(const char *allocator, const void *block)
{
    struct heap_sample sample;
    if (heap_may_be_sampled(&heap_rules, block) && heap_live_take(allocator, block, &sample))
        sample_release(allocator, &sample);
}

bool heap_detach(const void *block, struct heap_sample *sample)
{
    return heap_may_be_sampled(&heap_rules, block) && heap_live_take(HEAP_MALLOC, block, sample);
}

void heap_settle(const void *block, const struct heap_sample *sample, bool was_freed)
{
    if (was_freed || !heap_live_add(block, sample))
        sample_release(HEAP_MALLOC, sample);
}

void heap_configure(const struct settings *settings, bool is_recording, bool may_allocate)
{
    const _Atomic uint8_t *counts = is_recording && settings->heap ? heap_tables_open() : NULL;
    uint64_t interval_bytes = counts != NULL ? settings->heap_interval_bytes : 0;
    if (is_recording && settings->heap && counts == NULL)
        catalogue_notice("The heap is not sampled: there was no memory for its tables.");

    /* Frees are tracked even while paused, or a block that goes during a pause would seem to leak.
     */
    if (counts != NULL)
        heap_rules.bucket_counts = counts;
    heap_rules.interval_bytes = interval_bytes;
    bool uses_wrappers = counts != NULL && heap_sources_connect(may_allocate);
    if (uses_wrappers)
        heap_wrapper_rules.bucket_counts = counts;
    heap_wrapper_rules.interval_bytes = uses_wrappers ? interval_bytes : 0;
}

static const char *name_or_default(const char *allocator)
{
    return allocator != NULL ? allocator : "custom";
}

void tacho_heap_alloc(const char *allocator, const void *block, size_t size_bytes)
{
    if (!heap_passes(&heap_rules, size_bytes))
        heap_allocated(&(struct heap_allocation){name_or_default(allocator), block, size_bytes,
                                                 (uintptr_t)__builtin_dwarf_cfa(), false});
}

void tacho_heap_free(const char *allocator, const void *block)
{
    if (heap_may_be_sampled(&heap_rules, block))
        heap_freed(name_or_default(allocator), block);
}

void tacho_heap_free_range(const char *allocator, const void *start, size_t size_bytes)
{
    heap_live_take_range(name_or_default(allocator), (uintptr_t)start, size_bytes, sample_release);
}
