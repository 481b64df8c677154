#include "common/region/state_dump.h"

#include "common/format/chunk.h"
#include "common/format/fault.h"
#include "common/region/fiber_dump.h"
#include "common/region/heap_dump.h"
#include "common/region/totals_dump.h"
#include "common/region/wait_dump.h"

/* Keeps a chunk within its limit whatever the region claims. */
enum {
    CATALOGUE_COPY_MAX_BYTES = 32 << 20
};

static uint64_t load(const _Atomic uint64_t *value)
{
    return atomic_load_explicit(value, memory_order_relaxed);
}

/* Returns 0 if there is no entry at this offset into the catalogue. */
static uint32_t catalogue_word(const struct region_view *view, uint32_t offset)
{
    const struct catalogue_entry *entry =
        view_at(view, &view->catalogue, (uint64_t)view->catalogue.offset + offset, sizeof *entry);
    /* Pairs with the release that makes the entry whole. */
    return entry ? atomic_load_explicit(&entry->word, memory_order_acquire) : 0;
}

static void announce_module(struct cursor stored, const struct chunk_sink *sink)
{
    struct name_entry name;
    struct module_identity module;
    if (sink->module && name_entry_get(&stored, &name) && name.kind == CATALOGUE_MODULE &&
        module_identity_read(name.content, &module))
        sink->module(sink->state, &module);
}

/* Returns false if the entry is not whole yet. */
static bool copy_entry(const struct region_view *view, uint32_t offset, struct buffer *section,
                       const struct chunk_sink *sink)
{
    uint32_t word = catalogue_word(view, offset);
    uint32_t content_bytes = word >> CATALOGUE_SIZE_SHIFT;
    const struct catalogue_entry *entry =
        view_at(view, &view->catalogue, (uint64_t)view->catalogue.offset + offset,
                sizeof *entry + content_bytes);
    if (!entry || !(word & CATALOGUE_WHOLE))
        return false;

    struct name_entry name = {.kind = word & CATALOGUE_KIND_MASK,
                              .id = entry->id,
                              .content = cursor_make(entry + 1, content_bytes)};
    size_t start = section->size;
    name_entry_put(section, &name);
    if (!section->failed)
        announce_module(cursor_make(section->data + start, section->size - start), sink);
    return true;
}

void state_dump_catalogue(const struct region_view *view, struct catalogue_copy *copy,
                          const struct chunk_sink *sink)
{
    uint32_t *unfinished = (uint32_t *)copy->unfinished.data;
    size_t kept = 0;
    for (size_t i = 0; i < copy->unfinished.size / sizeof *unfinished; i++) {
        if (!copy_entry(view, unfinished[i], &copy->section, sink))
            unfinished[kept++] = unfinished[i];
    }
    copy->unfinished.size = kept * sizeof *unfinished;

    while (copy->passed_bytes < CATALOGUE_COPY_MAX_BYTES) {
        uint32_t word = catalogue_word(view, copy->passed_bytes);
        if (word == 0)
            break;
        if (!copy_entry(view, copy->passed_bytes, &copy->section, sink))
            buffer_put(&copy->unfinished, &copy->passed_bytes, sizeof copy->passed_bytes);
        copy->passed_bytes += catalogue_entry_stride(word >> CATALOGUE_SIZE_SHIFT);
    }
}

uint32_t state_dump_zone_stack(const struct region_view *view, uint32_t offset,
                               struct open_zone_entry zones[THREAD_ZONE_DEPTH])
{
    const struct zone_stack *stack = view_at(view, &view->pool, offset, sizeof *stack);
    if (!stack || atomic_load_explicit(&stack->is_hidden, memory_order_relaxed))
        return 0;
    /* Pairs with the release that raises the depth. */
    uint32_t depth = atomic_load_explicit(&stack->depth, memory_order_acquire);
    uint32_t count = 0;
    for (; count < depth && count < stack->capacity && count < THREAD_ZONE_DEPTH; count++) {
        if (!view_at(view, &view->pool, offset, sizeof *stack + (count + 1) * sizeof *stack->zones))
            break;
        zones[count].start_ticks = load(&stack->zones[count].start_ticks);
        zones[count].site = atomic_load_explicit(&stack->zones[count].site, memory_order_relaxed);
    }

    uint64_t context = load(&stack->context);
    for (uint32_t i = count; i-- > 0;) {
        zones[i].context = context;
        if (open_zone_flags(&stack->zones[i]) & ZONE_HAS_CONTEXT)
            context = load(&stack->zones[i].outer_context);
    }

    atomic_thread_fence(memory_order_acquire);
    depth = atomic_load_explicit(&stack->depth, memory_order_acquire);
    uint32_t same = 0;
    while (same < count && same < depth &&
           zones[same].start_ticks == load(&stack->zones[same].start_ticks) &&
           zones[same].site == atomic_load_explicit(&stack->zones[same].site, memory_order_relaxed))
        same++;
    return same;
}

static bool try_copy_thread(const struct region_view *view, const struct slot *slot,
                            struct buffer *threads, struct buffer *open_zones)
{
    struct thread_identity identity;
    uint64_t count =
        view_copy_newest(&slot->identity_count, slot->identity, &identity, sizeof identity);
    struct thread_entry thread = {
        .id = identity.id,
        .parent_id = identity.parent_id,
        .creating_stack = identity.creating_stack,
        .tid = identity.tid,
        .name_version = identity.name_version,
        .start_ticks = identity.start_ticks,
        .end_ticks = load(&slot->end_ticks),
        .cpu_ns = load(&slot->cpu_ns),
        .name = cursor_make(identity.name, strnlen(identity.name, sizeof identity.name)),
    };
    for (size_t i = 0; i < LOSS_CAUSE_CAPACITY; i++)
        thread.loss[i] = load(&slot->loss[i]) - identity.loss_before[i];
    struct open_zone_entry zones[THREAD_ZONE_DEPTH];
    uint32_t depth = thread.end_ticks
                         ? 0
                         : state_dump_zone_stack(view, view_read_once(&slot->zone_stack), zones);
    if (!view_is_unchanged(&slot->identity_count, count))
        return false;
    if (thread.id == 0)
        return true;

    thread_entry_put(threads, &thread);
    for (uint32_t i = 0; i < depth; i++) {
        zones[i].thread_id = thread.id;
        open_zone_entry_put(open_zones, &zones[i]);
    }
    return true;
}

static void add_loss(uint64_t *sums, const _Atomic uint64_t *counts)
{
    for (size_t i = 0; i < LOSS_CAUSE_CAPACITY; i++)
        sums[i] += load(&counts[i]);
}

void state_dump_open_zones(const struct region_view *view, struct buffer *open_zones)
{
    struct buffer threads = {0};
    struct slot_walk walk = slot_walk_begin(view);
    for (const struct slot *slot; (slot = slot_walk_next(&walk)); threads.size = 0)
        try_copy_thread(view, slot, &threads, open_zones);
    buffer_free(&threads);
    state_dump_fibers(view, NULL, open_zones);
}

void state_dump_slots(const struct region_view *view, struct buffer *chunk,
                      uint64_t loss[LOSS_CAUSE_CAPACITY])
{
    struct buffer open_zones = {0};
    size_t position = chunk_section_begin(chunk);
    struct slot_walk walk = slot_walk_begin(view);
    for (const struct slot *slot; (slot = slot_walk_next(&walk));) {
        for (int attempt = 0; attempt < VIEW_ATTEMPTS; attempt++) {
            if (try_copy_thread(view, slot, chunk, &open_zones))
                break;
        }
        /* After the thread's own, so that the total is never the smaller. */
        add_loss(loss, slot->loss);
    }
    add_loss(loss, view->header->loss);
    state_dump_fibers(view, chunk, &open_zones);
    chunk_section_end(chunk, position, SECTION_THREADS);

    section_put(chunk, SECTION_OPEN_ZONES, &open_zones);
    buffer_free(&open_zones);
    state_dump_waits(view, chunk);
    state_dump_heap(view, chunk);
    state_dump_faults(view, chunk);

    position = chunk_section_begin(chunk);
    state_dump_totals(view, chunk);
    chunk_section_end(chunk, position, SECTION_TOTALS);
}
