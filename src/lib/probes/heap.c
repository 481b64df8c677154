#include "lib/probes/heap.h"

#include "common/format/heap.h"
#include "lib/api/markers.h"
#include "lib/api/saved_stacks.h"
#include "lib/core/catalogue.h"
#include "lib/core/own_stack.h"
#include "lib/core/registry.h"
#include "lib/core/stacks.h"
#include "lib/probes/heap_peak.h"
#include "lib/probes/timed_calls.h"

#include <tacho/categories.h>
#include <tacho/heap.h>

#include <string.h>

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
static tacho_marker rest_site =
    TACHO_MARKER_INIT(HEAP_REST_NAME, &tacho_category_memory, &heap_type);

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

static struct heap_stack *sample_totals(const struct heap_sample *sample)
{
    return region_at(recorder.region, sample->stack);
}

static void sample_count(const struct heap_sample *sample, bool is_freed)
{
    struct heap_stack *stack = sample_totals(sample);
    struct heap_counters *counters = is_freed ? &stack->freed : &stack->allocated;
    struct heap_amount amount = heap_amount_of(sample->size_bytes, sample_weight(sample));
    counters->block_parts += amount.block_parts;
    counters->variance += amount.variance;
    counters->bytes += amount.bytes;
    heap_peak_count(stack, amount, is_freed);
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
    heap_peak_track(sample_totals(sample));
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

static void sample_release_part(const char *allocator, const struct heap_sample *sample,
                                const struct heap_sample *part)
{
    sample_count(part, true);
    if (thread_may_record_calls())
        own_stack_call(release_mark, &(struct release){allocator, sample});
}

void heap_sample_before_close(const struct heap_sample *sample, uint64_t bytes)
{
    heap_peak_before_free(sample_totals(sample), bytes);
}

static void sample_release(const char *allocator, const struct heap_sample *sample)
{
    heap_sample_before_close(sample, sample_weight(sample));
    sample_release_part(allocator, sample, sample);
}

static void innermost_module_drop(struct stack_workspace *workspace)
{
    uint32_t module = workspace->count ? frame_module(workspace->frames[workspace->count - 1]) : 0;
    if (module == FRAME_MODULE_INTERPRETED)
        return;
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

uint64_t heap_sample_next_id(void)
{
    return ++last_id;
}

/* Returns false if there is no room. */
static bool sample_begin(const struct heap_allocation *allocation, uint32_t weight_bytes,
                         struct heap_sample *sample)
{
    tacho_stack *stack = stack_capture(allocation);
    *sample = (struct heap_sample){
        .id = heap_sample_next_id(),
        .size_bytes = allocation->size_bytes,
        .weight_bytes = weight_bytes,
        .stack = heap_stack_find(allocation->allocator, saved_stack_read(stack)),
    };
    if (sample->stack == 0) {
        tacho_stack_free(stack);
        return false;
    }
    sample_count(sample, false);
    sample_mark(&alloc_site, allocation->allocator, sample, stack);
    return true;
}

static void sample_take(void *pointer)
{
    const struct draw *draw = pointer;
    const struct heap_allocation *allocation = draw->allocation;
    /* A sample that is still there had a free that nobody reported. */
    heap_freed(allocation->allocator, allocation->block);

    struct heap_sample sample;
    if (sample_begin(allocation, draw->weight_bytes, &sample) &&
        !heap_live_add(allocation->block, &sample)) {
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
    if (!heap_may_be_sampled(&heap_rules, block) || !heap_live_take(HEAP_MALLOC, block, sample))
        return false;
    heap_peak_before_free(sample_totals(sample), sample_weight(sample));
    return true;
}

void heap_settle(const void *block, const struct heap_sample *sample, bool was_freed)
{
    if (was_freed || !heap_live_add(block, sample))
        sample_release(HEAP_MALLOC, sample);
}

void heap_sample_open(const struct heap_allocation *allocation, struct heap_sample *sample)
{
    /* Pairs with the store in heap_configure(). */
    if (atomic_load(&heap_rules.interval_bytes) == 0 || !thread_may_record_calls() ||
        !sample_begin(allocation, 0, sample))
        sample->id = 0;
}

static void rest_mark(const char *allocator, const struct heap_sample *rest)
{
    struct heap_stack *totals = sample_totals(rest);
    sample_mark(&rest_site, allocator, rest,
                saved_stack_copy(totals->content + totals->name_bytes, totals->stack_bytes));
}

/* The totals lose only the part, and gain a block for each rest. Markers come in pairs, so there
 * the whole ends and each rest begins. */
void heap_sample_close(const char *allocator, const struct heap_sample *sample,
                       const struct heap_sample *rests, size_t rest_count)
{
    struct heap_sample part = *sample;
    for (size_t i = 0; i < rest_count; i++) {
        part.size_bytes -= rests[i].size_bytes;
        sample_count(&(struct heap_sample){.stack = sample->stack}, false);
    }
    sample_release_part(allocator, sample, &part);
    for (size_t i = 0; i < rest_count && thread_may_record_calls(); i++)
        rest_mark(allocator, &rests[i]);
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
