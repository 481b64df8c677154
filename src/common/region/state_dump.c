/* Copies the catalogue, threads, fibers, open waits, heap profile, faults and totals, in that
 * order.
 *
 * The process may be writing meanwhile, and the region may be corrupt. So every offset is checked
 * by view_at(), every list walk is bounded, and data under a seqlock is discarded if its sequence
 * changed during the copy.
 */
#include "common/region/state_dump.h"

#include "common/format/chunk.h"
#include "common/format/encode.h"
#include "common/format/entries.h"
#include "common/format/fault.h"
#include "common/format/fiber.h"
#include "common/region/heap_dump.h"
#include "common/region/liveness.h"
#include "common/region/view.h"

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

static void announce_module(const struct region_view *view, struct cursor stored,
                            const struct chunk_sink *sink)
{
    struct name_entry name;
    struct module_identity module;
    if (sink->module && name_entry_get(&stored, &name) && name.kind == CATALOGUE_MODULE &&
        module_identity_read(name.content, &module)) {
        module.pid = view->header->identity.pid;
        sink->module(sink->state, &module);
    }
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
        announce_module(view, cursor_make(section->data + start, section->size - start), sink);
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

/* Copies the struct zone_stack at this offset, all but the thread's id. Returns the count of
 * entries that stayed the same while they were read. */
static uint32_t state_dump_zone_stack(const struct region_view *view, uint32_t offset,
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

/* All but the thread's id. The site is 0 if there is none. */
static struct open_zone_entry open_request_copy(const struct region_view *view,
                                                const struct slot *slot,
                                                const struct thread_entry *thread)
{
    uint64_t from_ticks = load(&view->header->requests_from_ticks);
    const struct zone_stack *stack =
        view_at(view, &view->pool, view_read_once(&slot->zone_stack), sizeof *stack);
    if (from_ticks == 0 || thread->end_ticks != 0 || !stack || atomic_load(&stack->is_hidden))
        return (struct open_zone_entry){0};
    uint64_t start_ticks = load(&slot->request.start_ticks);
    uint32_t site = atomic_load(&slot->request.site);
    if (start_ticks < from_ticks || start_ticks < thread->start_ticks || site >= SITE_ID_LIMIT)
        return (struct open_zone_entry){0};
    return (struct open_zone_entry){.site = site, .start_ticks = start_ticks};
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
    if (view->threadless_pid != 0 && thread.id != 0 && thread.end_ticks == 0)
        thread.cpu_ns = thread_cpu_ns(view->threadless_pid, identity.tid) ?: thread.cpu_ns;
    thread.cpu_ns = slot_recorded_cpu_ns(slot, thread.cpu_ns);
    for (size_t i = 0; i < LOSS_CAUSE_CAPACITY; i++)
        thread.loss[i] = load(&slot->loss[i]) - identity.loss_before[i];
    struct open_zone_entry zones[THREAD_ZONE_DEPTH];
    uint32_t depth = thread.end_ticks
                         ? 0
                         : state_dump_zone_stack(view, view_read_once(&slot->zone_stack), zones);
    struct open_zone_entry request = open_request_copy(view, slot, &thread);
    if (!view_is_unchanged(&slot->identity_count, count))
        return false;
    if (thread.id == 0)
        return true;

    thread_entry_put(threads, &thread);
    request.thread_id = thread.id;
    if (request.site != 0)
        open_zone_entry_put(open_zones, &request);
    for (uint32_t i = 0; i < depth; i++) {
        zones[i].thread_id = thread.id;
        open_zone_entry_put(open_zones, &zones[i]);
    }
    return true;
}

static void copy_fiber(const struct region_view *view, const struct fiber_state *state,
                       const struct fiber_body *body, struct buffer *threads,
                       struct buffer *open_zones)
{
    /* Pairs with the release that publishes the fiber. */
    uint64_t id = atomic_load_explicit(&state->id, memory_order_acquire);
    if (id == 0)
        return;
    char name[THREAD_NAME_BYTES];
    memcpy(name, body->name, sizeof name);
    struct thread_entry fiber = {
        .id = id,
        .is_fiber = true,
        .parent_id = body->parent_id,
        .start_ticks = body->start_ticks,
        .run_word = atomic_load_explicit(&state->run_word, memory_order_relaxed),
        .since_ticks = atomic_load_explicit(&state->since_ticks, memory_order_relaxed),
        .carrier_id = atomic_load_explicit(&state->carrier_id, memory_order_relaxed),
        .name = cursor_make(name, strnlen(name, sizeof name)),
    };
    /* Pairs with the release in fiber_deepen(). */
    uint32_t stack = atomic_load_explicit(&body->deep_stack, memory_order_acquire);
    if (stack == 0)
        stack = (uint32_t)(body->stack - (const uint8_t *)view->header);
    struct open_zone_entry zones[THREAD_ZONE_DEPTH];
    uint32_t depth = state_dump_zone_stack(view, stack, zones);
    if (!view_is_unchanged(&state->id, id))
        return;

    if (threads)
        thread_entry_put(threads, &fiber);
    for (uint32_t i = 0; i < depth; i++) {
        zones[i].thread_id = id;
        open_zone_entry_put(open_zones, &zones[i]);
    }
}

void state_dump_fibers(const struct region_view *view, struct buffer *threads,
                       struct buffer *open_zones)
{
    /* Pairs with the release that adds a page. */
    uint32_t offset = atomic_load_explicit(&view->header->newest_fiber_page, memory_order_acquire);
    /* Bounded, in case a corrupt list has a cycle. */
    for (size_t left = view->pool.size_bytes / sizeof(struct fiber_page); left > 0; left--) {
        const struct fiber_page *page = view_at(view, &view->pool, offset, sizeof *page);
        if (!page)
            break;
        for (size_t i = 0; i < FIBERS_PER_PAGE; i++)
            copy_fiber(view, &page->states[i], &page->bodies[i], threads, open_zones);
        offset = view_read_once(&page->older_page);
    }
}

static struct cursor text_of(const char *text, size_t capacity)
{
    return cursor_make(text, strnlen(text, capacity));
}

static void fault_put(const struct fault *shared, struct buffer *section)
{
    uint64_t sequence = atomic_load(&shared->sequence);
    /* Pairs with the store that ends FAULT_WRITING. */
    uint32_t state = atomic_load(&shared->state);
    if (state <= FAULT_WRITING)
        return;
    struct fault fault;
    memcpy(&fault, shared, sizeof fault);
    if (!view_is_unchanged(&shared->sequence, sequence) ||
        fault.register_count > FAULT_REGISTER_COUNT ||
        fault.frame_count > FAULT_INNER_FRAMES + FAULT_OUTER_FRAMES)
        return;

    uint8_t registers[FAULT_REGISTER_COUNT * UINT_MAX_BYTES];
    uint8_t *registers_end = registers;
    for (uint32_t i = 0; i < fault.register_count; i++)
        registers_end = encode_uint(registers_end, fault.registers[i]);
    uint8_t stack[2 * UINT_MAX_BYTES + (FAULT_INNER_FRAMES + FAULT_OUTER_FRAMES) * FRAME_MAX_BYTES];
    uint8_t *stack_end = encode_stack(stack, fault.frames, 0, fault.frame_count,
                                      fault.stack_end % (1 << STACK_END_BITS));
    struct fault_entry entry = {
        .state = state,
        .facts = fault.facts,
        .registers = cursor_make(registers, (size_t)(registers_end - registers)),
        .stack = cursor_make(stack, (size_t)(stack_end - stack)),
        .message = text_of(fault.message, sizeof fault.message),
        .exception = text_of(fault.exception, sizeof fault.exception),
    };
    fault_entry_put(section, &entry);
}

/* Appends SECTION_FAULTS. */
static void state_dump_faults(const struct region_view *view, struct buffer *chunk)
{
    size_t position = chunk_section_begin(chunk);
    uint32_t offset = atomic_load(&view->header->newest_fault);
    for (int i = 0; i < FAULT_CAPACITY; i++) {
        const struct fault *fault = view_at(view, &view->pool, offset, sizeof *fault);
        if (!fault)
            break;
        fault_put(fault, chunk);
        offset = view_read_once(&fault->older);
    }
    chunk_section_end(chunk, position, SECTION_FAULTS);
}

struct sum {
    struct total_entry entry;
    bool has_histogram;
    bool is_spoiled;
};

/* NULL if the link is empty or leads outside the pool. */
static const void *follow(const struct region_view *view, const _Atomic uint32_t *link,
                          size_t bytes)
{
    /* Pairs with the release that publishes a page, a histogram or a row. */
    uint32_t offset = atomic_load_explicit(link, memory_order_acquire);
    return offset ? view_at(view, &view->pool, offset, bytes) : NULL;
}

static const struct total *page_of(const struct region_view *view,
                                   const struct totals_directory *directory, size_t site)
{
    return follow(view, &directory->pages[site / TOTALS_PER_PAGE],
                  TOTALS_PER_PAGE * sizeof(struct total));
}

/* `sums` is an array of struct sum by site. */
static void add_totals(const struct region_view *view, const struct totals_directory *directory,
                       struct buffer *sums)
{
    for (size_t first = 0; first < SITE_ID_LIMIT; first += TOTALS_PER_PAGE) {
        const struct total *page = page_of(view, directory, first);
        if (!page || !buffer_pad_to(sums, (first + TOTALS_PER_PAGE) * sizeof(struct sum)))
            continue;
        for (size_t i = 0; i < TOTALS_PER_PAGE; i++) {
            struct sum *sum = (struct sum *)sums->data + first + i;
            uint64_t max_ticks = load(&page[i].max_ticks);
            sum->entry.site = first + i;
            sum->entry.calls += load(&page[i].calls);
            sum->entry.ticks += load(&page[i].ticks);
            if (max_ticks > sum->entry.max_ticks)
                sum->entry.max_ticks = max_ticks;
            sum->has_histogram |= atomic_load_explicit(&page[i].histogram, memory_order_relaxed);
            sum->is_spoiled |= atomic_load_explicit(&page[i].is_spoiled, memory_order_relaxed);
        }
    }
}

static void add_histogram(const struct region_view *view, const struct totals_directory *directory,
                          size_t site, uint64_t *buckets)
{
    const struct total *page = page_of(view, directory, site);
    const struct histogram_rows *histogram =
        page ? follow(view, &page[site % TOTALS_PER_PAGE].histogram, sizeof *histogram) : NULL;
    for (size_t i = 0; histogram && i < HISTOGRAM_ROWS; i++) {
        const struct histogram_row *row = follow(view, &histogram->rows[i], sizeof *row);
        for (size_t step = 0; row && step < HISTOGRAM_STEPS; step++)
            buckets[i * HISTOGRAM_STEPS + step] += load(&row->calls[step]);
    }
}

static void put_histogram(const struct region_view *view, size_t site, struct buffer *encoded)
{
    struct buffer sums = {0};
    if (!buffer_pad_to(&sums, HISTOGRAM_BUCKETS * sizeof(uint64_t))) {
        encoded->failed = true;
        return;
    }
    uint64_t *buckets = (uint64_t *)sums.data;
    add_histogram(view, &view->header->totals, site, buckets);
    struct slot_walk walk = slot_walk_begin(view);
    for (const struct slot *slot; (slot = slot_walk_next(&walk));)
        add_histogram(view, &slot->totals, site, buckets);

    for (size_t i = 0; i < HISTOGRAM_BUCKETS; i++) {
        if (buckets[i] > 0) {
            buffer_put_uint(encoded, i);
            buffer_put_uint(encoded, buckets[i]);
        }
    }
    buffer_free(&sums);
}

static void put_sum(const struct region_view *view, struct sum *sum, struct buffer *section)
{
    struct buffer histogram = {0};
    if (sum->has_histogram && !sum->is_spoiled)
        put_histogram(view, sum->entry.site, &histogram);
    sum->entry.histogram = cursor_make(histogram.data, histogram.size);
    total_entry_put(section, &sum->entry);
    section->failed |= histogram.failed;
    buffer_free(&histogram);
}

void state_dump_totals(const struct region_view *view, struct buffer *section)
{
    struct buffer sums = {0};
    add_totals(view, &view->header->totals, &sums);
    struct slot_walk walk = slot_walk_begin(view);
    for (const struct slot *slot; (slot = slot_walk_next(&walk));)
        add_totals(view, &slot->totals, &sums);

    for (size_t i = 0; i < sums.size / sizeof(struct sum); i++) {
        struct sum *sum = (struct sum *)sums.data + i;
        if (sum->entry.calls > 0)
            put_sum(view, sum, section);
    }
    section->failed |= sums.failed;
    buffer_free(&sums);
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
        /* Read after the thread's own loss, so that the total is never less than that. */
        add_loss(loss, slot->loss);
    }
    add_loss(loss, view->header->loss);
    state_dump_fibers(view, chunk, &open_zones);
    chunk_section_end(chunk, position, SECTION_THREADS);

    section_put(chunk, SECTION_OPEN_ZONES, &open_zones);
    buffer_free(&open_zones);
    open_waits_put(view, chunk);
    heap_dump(view, chunk);
    state_dump_faults(view, chunk);

    position = chunk_section_begin(chunk);
    state_dump_totals(view, chunk);
    chunk_section_end(chunk, position, SECTION_TOTALS);
}
