/* Creates and destroys fibers, and finds them places in the region. A fiber that gets none is
 * recorded all the same, but a reader cannot see its open zones. */
#include "lib/core/fiber.h"

#include "lib/core/area.h"
#include "lib/core/catalogue.h"
#include "lib/core/registry.h"
#include "lib/core/thread.h"
#include "lib/core/zone_extras.h"

#include <tacho/fibers.h>

#include <errno.h>
#include <stdlib.h>
#include <sys/mman.h>

_Static_assert(sizeof(struct tacho_fiber) == 64, "a fiber is one cache line");

/* The head of a free list packs an ABA counter above a fiber's address, less its alignment bits. */
enum {
    FIBER_ALIGNMENT_BITS = 6,
    LINK_BITS = 48 - FIBER_ALIGNMENT_BITS,
};

/* Fibers lie in slabs, apart from the rest of their batches, so that switches among many touch few
 * pages. A slab is aligned to its size, and its first row is a table about the others. */
enum {
    SLAB_ROWS = 128
};

union fiber_slab {
    /* Lets a switch fetch a fiber and its state from memory at once, not one after the other. */
    struct fiber_state *_Atomic states[SLAB_ROWS];
    tacho_fiber rows[SLAB_ROWS][FIBERS_PER_PAGE];
};

_Static_assert(SLAB_ROWS * sizeof(void *) <= FIBERS_PER_PAGE * sizeof(tacho_fiber),
               "it fits a row");

static inline struct fiber_state *_Atomic *row_states(const tacho_fiber *fiber)
{
    size_t offset = (uintptr_t)fiber % sizeof(union fiber_slab);
    union fiber_slab *slab = (union fiber_slab *)((uintptr_t)fiber - offset);
    return &slab->states[offset / sizeof slab->rows[0]];
}

/* What fiber->state is as a rule, found without reading the fiber. */
static inline struct fiber_state *state_guess(const tacho_fiber *fiber)
{
    uintptr_t first = (uintptr_t)atomic_load_explicit(row_states(fiber), memory_order_relaxed);
    size_t index = (uintptr_t)fiber / sizeof *fiber % FIBERS_PER_PAGE;
    return (struct fiber_state *)(first + index * sizeof(struct fiber_state));
}

/* Fibers that have a place are reused first. */
static _Atomic uint64_t free_placed, free_others;

/* A leak checker cannot follow the free lists, and would fail the program without this list. */
static struct fiber_batch *_Atomic newest_batch __attribute__((used));

static uint64_t head_after(uint64_t head, uint64_t link)
{
    return ((head >> LINK_BITS) + 1) << LINK_BITS | link % (UINT64_C(1) << LINK_BITS);
}

static void free_list_push(_Atomic uint64_t *list, tacho_fiber *fiber)
{
    uint64_t link = (uintptr_t)fiber >> FIBER_ALIGNMENT_BITS;
    uint64_t head = atomic_load(list);
    do
        atomic_store(&fiber->batch->next_free[fiber->index], head);
    while (!atomic_compare_exchange_weak(list, &head, head_after(head, link)));
}

static tacho_fiber *free_list_pop(_Atomic uint64_t *list)
{
    for (uint64_t head = atomic_load(list);;) {
        tacho_fiber *fiber =
            (tacho_fiber *)(head % (UINT64_C(1) << LINK_BITS) << FIBER_ALIGNMENT_BITS);
        if (fiber == NULL)
            return NULL;
        uint64_t next = atomic_load(&fiber->batch->next_free[fiber->index]);
        if (atomic_compare_exchange_weak(list, &head, head_after(head, next)))
            return fiber;
    }
}

static union fiber_slab *slab_map(void)
{
    size_t size_bytes = sizeof(union fiber_slab);
    char *mapped =
        mmap(NULL, 2 * size_bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (mapped == MAP_FAILED)
        return NULL;
    /* The highest that fits, so that the next mapping, below it, can adjoin it. */
    size_t before_bytes = size_bytes - (uintptr_t)mapped % size_bytes;
    munmap(mapped, before_bytes);
    if (before_bytes < size_bytes)
        munmap(mapped + before_bytes + size_bytes, size_bytes - before_bytes);
    return (union fiber_slab *)(mapped + before_bytes);
}

/* Returns an unused row, or NULL. */
static tacho_fiber *row_take(void)
{
    static tacho_fiber *_Atomic next_row;
    tacho_fiber *row = atomic_load(&next_row);
    while ((uintptr_t)row % sizeof(union fiber_slab) != 0)
        if (atomic_compare_exchange_weak(&next_row, &row, row + FIBERS_PER_PAGE))
            return row;

    /* Of two threads that race here, one wastes the rest of a slab, which stays untouched. */
    union fiber_slab *slab = slab_map();
    if (slab == NULL)
        return NULL;
    atomic_store(&next_row, slab->rows[2]);
    return slab->rows[1];
}

/* Returns the first fiber of a new batch, and frees the others. */
static tacho_fiber *batch_create(void)
{
    int saved_errno = errno;
    struct fiber_batch *batch = calloc(1, sizeof *batch);
    tacho_fiber *fibers = batch != NULL ? row_take() : NULL;
    if (fibers == NULL)
        free(batch);
    errno = saved_errno;
    if (fibers == NULL)
        return NULL;
    batch->older = atomic_exchange(&newest_batch, batch);
    for (size_t i = 0; i < FIBERS_PER_PAGE; i++) {
        fibers[i].batch = batch;
        fibers[i].index = (uint8_t)i;
    }
    for (size_t i = FIBERS_PER_PAGE - 1; i > 0; i--)
        free_list_push(&free_others, &fibers[i]);
    return fibers;
}

static void page_join_list(uint32_t offset)
{
    struct fiber_page *page = region_at(recorder.region, offset);
    uint32_t newest = atomic_load(&recorder.region->newest_fiber_page);
    do
        page->older_page = newest;
    /* Pairs with the acquire in state_dump_fibers(). */
    while (!atomic_compare_exchange_weak(&recorder.region->newest_fiber_page, &newest, offset));
}

/* Of two threads that race here, one wastes a page. */
static struct fiber_page *batch_find_page(struct fiber_batch *batch, uint64_t generation)
{
    uint64_t word = atomic_load(&batch->page);
    if (word >> 32 == generation)
        return region_at(recorder.region, (uint32_t)word);
    uint32_t offset = pool_allocate(POOL_FIBERS, sizeof(struct fiber_page));
    if (offset == 0)
        return &batch->own_page;
    page_join_list(offset);
    if (!atomic_compare_exchange_strong(&batch->page, &word, generation << 32 | offset))
        offset = (uint32_t)word;
    return region_at(recorder.region, offset);
}

static struct fiber_body *fiber_body(const tacho_fiber *fiber)
{
    return &((struct fiber_page *)(fiber->state - fiber->index))->bodies[fiber->index];
}

static bool fiber_is_placed(const tacho_fiber *fiber)
{
    return fiber->state != &fiber->batch->own_page.states[fiber->index];
}

static void fiber_write_life(struct live_thread *thread, const tacho_fiber *fiber,
                             uint64_t now_ticks, bool is_end)
{
    struct channel *channel = thread_hold_channel(thread);
    if (channel == NULL)
        return;
    const struct fiber_body *body = fiber_body(fiber);
    uint8_t *at =
        channel_reserve(channel, RECORD_HEAD_BYTES + 9 * UINT_MAX_BYTES + THREAD_NAME_BYTES) +
        RECORD_HEAD_BYTES;
    at = encode_time(at, &channel->clock_ticks, now_ticks, 0);
    at = encode_uint(at, fiber->id);
    at = encode_uint(at, body->parent_id);
    at = encode_text(at, body->name, strnlen(body->name, sizeof body->name));
    if (is_end) {
        at = encode_uint(at, ticks_between(body->start_ticks, now_ticks));
        at = encode_uint(at, fiber->running_ticks);
        at = encode_uint(at, ticks_between(fiber->since_ticks, now_ticks));
        at = encode_uint(at, atomic_load(&fiber->state->carrier_id));
    }
    channel_commit_record(channel, is_end ? RECORD_FIBER_END : RECORD_FIBER_START, at, 0);
    channel_release(channel);
}

static struct zone_stack *body_clear_stack(struct fiber_body *body)
{
    uint32_t deep_stack = atomic_load(&body->deep_stack);
    struct zone_stack *zones =
        deep_stack != 0 ? region_at(recorder.region, deep_stack) : (void *)body->stack;
    zones->capacity = deep_stack != 0 ? THREAD_ZONE_DEPTH : FIBER_ZONE_DEPTH;
    atomic_store_explicit(&zones->depth, 0, memory_order_relaxed);
    for (uint32_t i = 0; i < zones->capacity; i++)
        atomic_store_explicit(&zones->zones[i].flags, 0, memory_order_relaxed);
    return zones;
}

void fiber_adopt(struct live_thread *thread, tacho_fiber *fiber)
{
    struct fiber_batch *batch = fiber->batch;
    struct fiber_page *page = batch_find_page(batch, thread->generation);
    struct fiber_body *body = &page->bodies[fiber->index];
    /* Pairs with the fence before a reader's seqlock re-read of the id. */
    atomic_thread_fence(memory_order_release);
    if (page != &batch->own_page) {
        body->parent_id = batch->own_page.bodies[fiber->index].parent_id;
        memcpy(body->name, fiber_name(fiber), sizeof body->name);
    } else {
        thread_count_loss(thread, LOSS_NO_FIBER, 1);
    }
    body->start_ticks = recorder_now();

    zone_values_free(&batch->zone_values[fiber->index]);
    fiber->zones = body_clear_stack(body);
    fiber->state = &page->states[fiber->index];
    atomic_store_explicit(row_states(fiber), page->states, memory_order_relaxed);
    fiber->generation = thread->generation;
    fiber->has_context = false;
    fiber->since_ticks = body->start_ticks;
    fiber->running_ticks = 0;
    atomic_store_explicit(&fiber->zones->context, 0, memory_order_relaxed);
    atomic_store_explicit(&fiber->zones->is_hidden, fiber_is_excluded(fiber), memory_order_relaxed);
    atomic_store_explicit(&fiber->state->run_word, run_word_parked(0), memory_order_relaxed);
    atomic_store_explicit(&fiber->state->since_ticks, fiber->since_ticks, memory_order_relaxed);
    atomic_store_explicit(&fiber->state->carrier_id, 0, memory_order_relaxed);
    /* Pairs with the acquire in state_dump_fibers(). */
    atomic_store_explicit(&fiber->state->id, fiber->id, memory_order_release);

    fiber->was_announced = recorder_gate_is_open(TACHO_GATE_MARKERS_);
    if (fiber->was_announced)
        fiber_write_life(thread, fiber, body->start_ticks, false);
}

bool fiber_deepen(struct live_thread *thread)
{
    tacho_fiber *fiber = thread->fiber;
    if (fiber->zones->capacity == THREAD_ZONE_DEPTH ||
        channel_state(&thread->channels[CHANNEL_EVENTS]) == CHANNEL_HELD)
        return false;
    uint32_t size_bytes = sizeof(struct zone_stack) + THREAD_ZONE_DEPTH * sizeof(struct open_zone);
    uint32_t offset = fiber_is_placed(fiber) ? pool_allocate(POOL_FIBERS, size_bytes) : 0;
    if (offset == 0) {
        _Static_assert(FIBER_ZONE_DEPTH == 8, "the notice states the limit");
        catalogue_notice_no_room(
            "Some fibers show only their outer 8 zones in stacks and among the open zones");
        return false;
    }

    struct zone_stack *zones = region_at(recorder.region, offset);
    channel_hold(&thread->channels[CHANNEL_EVENTS]);
    memcpy(zones, fiber->zones, sizeof fiber_body(fiber)->stack);
    zones->capacity = THREAD_ZONE_DEPTH;
    /* Pairs with the acquire in state_dump_fibers(). */
    atomic_store_explicit(&fiber_body(fiber)->deep_stack, offset, memory_order_release);
    fiber->zones = zones;
    thread_mount_zones(thread, fiber);
    channel_release(&thread->channels[CHANNEL_EVENTS]);
    return true;
}

tacho_fiber *tacho_fiber_create(const char *name)
{
    const struct live_thread *entry = registry_self();
    tacho_fiber *fiber = free_list_pop(&free_placed) ?: free_list_pop(&free_others);
    if (fiber == NULL && (fiber = batch_create()) == NULL)
        return NULL;

    fiber->id = registry_new_id();
    fiber->generation = 0;
    atomic_store_explicit(&fiber->impersonated_id, 0, memory_order_relaxed);
    atomic_store_explicit(&fiber->is_excluded, false, memory_order_relaxed);
    struct fiber_body *body = &fiber->batch->own_page.bodies[fiber->index];
    memcpy(body->name, thread_name_make(name != NULL ? name : "").text, sizeof body->name);
    body->parent_id = tacho_fiber_id(mount_current()) ?: entry != NULL ? entry->id : 0;

    struct live_thread *thread = thread_current();
    if (thread != NULL)
        fiber_adopt(thread, fiber);
    return fiber;
}

/* `thread` may be NULL. */
static void fiber_leave_region(struct live_thread *thread, tacho_fiber *fiber)
{
    uint32_t depth = atomic_load_explicit(&fiber->zones->depth, memory_order_relaxed);
    if (depth > 0)
        thread_count_loss(thread, LOSS_ABANDONED, depth);
    if (fiber->was_announced || recorder_gate_is_open(TACHO_GATE_MARKERS_))
        fiber_write_life(thread, fiber, recorder_now(), true);
    atomic_store_explicit(&fiber->state->id, 0, memory_order_release);
}

void tacho_fiber_destroy(tacho_fiber *fiber)
{
    if (fiber == NULL)
        return;
    if (fiber == mount_current())
        tacho_fiber_switch(NULL);

    struct live_thread *thread = thread_current();
    bool is_adopted = registry_is_current() && fiber->generation == recorder_generation();
    if (is_adopted)
        fiber_leave_region(thread, fiber);
    zone_values_free(&fiber->batch->zone_values[fiber->index]);
    free_list_push(is_adopted && fiber_is_placed(fiber) ? &free_placed : &free_others, fiber);
}

tacho_thread_id tacho_fiber_id(const tacho_fiber *fiber)
{
    return fiber != NULL ? fiber->id : 0;
}

enum {
    SWITCH_RECORD_MAX_BYTES = RECORD_HEAD_BYTES + 4 * UINT_MAX_BYTES
};

tacho_fiber *mount_current(void)
{
    return thread_mount.fiber;
}

/* To the records, a thread that runs an excluded fiber runs none. */
static inline uint64_t shown_id(const tacho_fiber *fiber)
{
    return fiber_is_excluded(fiber) ? 0 : fiber->id;
}

/* Two bytes even where one would do: lengths that vary at random cost a mispredicted branch. */
static inline uint8_t *encode_ticks(uint8_t *at, uint64_t ticks)
{
    return LIKELY(ticks < SHORT_UINT_LIMIT) ? encode_short_uint(at, (uint32_t)ticks)
                                            : encode_wide_uint(at, ticks);
}

/* Starts the record, without committing it. The channel has room, and its owner is `from`. */
static inline __attribute__((always_inline)) uint8_t *
switch_write_from(const struct channel *channel, const tacho_fiber *from, uint64_t now_ticks)
{
    uint8_t *at = channel_end(channel) + RECORD_HEAD_BYTES;
    at = encode_ticks(at, zigzag((int64_t)(now_ticks - channel->clock_ticks)));
    return encode_ticks(at, channel->owner != 0 ? ticks_between(from->since_ticks, now_ticks) : 0);
}

/* Completes it. `id` is shown_id(to). */
static inline __attribute__((always_inline)) void switch_write_to(struct channel *channel,
                                                                  uint8_t *at,
                                                                  const tacho_fiber *to,
                                                                  uint64_t id, uint64_t now_ticks)
{
    uint64_t parked_ticks = id != 0 ? ticks_between(to->since_ticks, now_ticks) : 0;
    channel->clock_ticks = now_ticks;
    channel->owner = owner_fiber(id);
    /* With a fixed size, nothing that follows has to wait for `to` to arrive from memory. Programs
     * with few fibers have them in the cache, and keep the shorter form. */
    if (LIKELY(id - 0x80 < (1 << 21) - 0x80 && parked_ticks < 1 << 28))
        at = encode_padded_uint(encode_padded_uint(at, id, 3), parked_ticks, 4);
    else
        at = encode_uint(encode_uint(at, id), parked_ticks);
    channel_commit_record(channel, RECORD_SWITCH, at, 1);
}

static inline __attribute__((always_inline)) void switch_enact(struct live_thread *thread,
                                                               tacho_fiber *from, tacho_fiber *to,
                                                               struct fiber_state *to_state,
                                                               uint64_t now_ticks)
{
    struct fiber_state *state = from->state;
    from->running_ticks += ticks_between(from->since_ticks, now_ticks);
    from->since_ticks = now_ticks;
    atomic_store_explicit(&state->run_word, run_word_parked(from->running_ticks),
                          memory_order_relaxed);
    atomic_store_explicit(&state->since_ticks, now_ticks, memory_order_relaxed);

    state = to_state;
    to->since_ticks = now_ticks;
    atomic_store_explicit(&state->since_ticks, now_ticks, memory_order_relaxed);
    atomic_store_explicit(&state->carrier_id,
                          atomic_load_explicit(&thread->id, memory_order_relaxed),
                          memory_order_relaxed);
    atomic_store_explicit(&state->run_word, run_word_mounted(to->running_ticks, now_ticks),
                          memory_order_relaxed);
    /* These pair with the loads in place_capture(), on the service thread. */
    __atomic_store_n(&thread->fiber, to, __ATOMIC_RELEASE);
    thread_mount_zones(thread, to);
}

static void switch_on(struct live_thread *thread, tacho_fiber *to)
{
    tacho_fiber *from = thread->fiber;
    if (to == from)
        return;
    if (to->generation != thread->generation)
        fiber_adopt(thread, to);

    uint64_t now_ticks = recorder_now();
    bool is_shown =
        recorder_gate_is_open(TACHO_GATE_MARKERS_) && (shown_id(from) != 0 || shown_id(to) != 0);
    struct channel *channel = &thread->channels[CHANNEL_EVENTS];
    bool is_held = channel_try_hold(channel);
    if (is_shown && is_held) {
        if (channel->owner != owner_fiber(shown_id(from)))
            channel_change_owner(channel, owner_fiber(shown_id(from)), "");
        channel_reserve(channel, SWITCH_RECORD_MAX_BYTES);
        uint8_t *at = switch_write_from(channel, from, now_ticks);
        switch_write_to(channel, at, to, shown_id(to), now_ticks);
    } else if (is_shown) {
        thread_count_unwritten(thread);
    }
    switch_enact(thread, from, to, to->state, now_ticks);
    channel_allow_fast(channel, false);
    if (is_held)
        channel_release(channel);
}

static __attribute__((noinline)) void switch_slowly(tacho_fiber *fiber)
{
    struct live_thread *thread = thread_current();
    if (thread != NULL)
        switch_on(thread, fiber != NULL ? fiber : &thread->itself);
}

/* Hides that they are equal, or the compiler would take the address from the fiber after all. */
static inline bool state_is(const tacho_fiber *fiber, const struct fiber_state *state)
{
    __asm__("" : "+r"(state));
    return fiber->state == state;
}

/* Changes nothing if it returns false. Among many fibers the next is seldom in the cache, so it is
 * asked for first and read last. */
static inline bool switch_quickly(struct live_thread *thread, struct channel *channel,
                                  tacho_fiber *fiber)
{
    struct fiber_state *state = fiber != NULL ? state_guess(fiber) : &thread->own_state;
    tacho_fiber *to = fiber != NULL ? fiber : &thread->itself;
    __builtin_prefetch(to, 1);
    __builtin_prefetch(state, 1);
    uint64_t now_ticks = clock_counter();
    tacho_fiber *from = thread->fiber;
    if (UNLIKELY(to == from || fiber_is_excluded(from) || channel->owner != owner_fiber(from->id) ||
                 !channel_has_room(channel, SWITCH_RECORD_MAX_BYTES)))
        return false;
    uint8_t *at = switch_write_from(channel, from, now_ticks);

    if (UNLIKELY(to->generation != thread->generation || fiber_is_excluded(to) ||
                 !state_is(to, state)))
        return false;
    channel_allow_fast(channel,
                       (to->has_context | channel->context | fiber_impersonated_id(to)) == 0);
    switch_write_to(channel, at, to, to->id, now_ticks);
    switch_enact(thread, from, to, state, now_ticks);
    return true;
}

void tacho_fiber_switch(tacho_fiber *fiber)
{
    struct live_thread *thread = thread_self;
    struct channel *channel = &thread->channels[CHANNEL_EVENTS];
    thread_mount.fiber = fiber;
    if (LIKELY(channel_state(channel) == CHANNEL_FAST && TACHO_OPEN_(TACHO_GATE_MARKERS_))) {
        channel_hold(channel);
        bool has_switched = switch_quickly(thread, channel, fiber);
        channel_release_as(channel, CHANNEL_FAST);
        if (LIKELY(has_switched))
            return;
    }
    switch_slowly(fiber);
}

void mount_restore_fiber(struct live_thread *thread)
{
    if (thread_mount.fiber != NULL)
        switch_on(thread, thread_mount.fiber);
}

void mount_leave(struct live_thread *thread)
{
    if (thread == thread_self)
        switch_on(thread, &thread->itself);
    /* Another thread cannot tell whether the fiber has moved on. */
    thread->fiber = &thread->itself;
    thread_mount_zones(thread, &thread->itself);
}

/* Shows a change to a fiber, or for NULL to the calling thread, in the region and the channel. */
static void change_publish(tacho_fiber *fiber)
{
    struct live_thread *entry = registry_self();
    if (entry != NULL)
        atomic_store(&entry->itself.impersonated_id, thread_mount.impersonated_id);
    struct live_thread *thread = thread_current();
    if (thread == NULL)
        return;
    if (fiber != NULL && fiber->generation == thread->generation)
        atomic_store(&fiber->zones->is_hidden, fiber_is_excluded(fiber));
    channel_allow_fast(&thread->channels[CHANNEL_EVENTS], false);
    if (fiber != NULL && fiber_is_excluded(fiber))
        exclusion_notice();
}

tacho_thread_id tacho_impersonate(tacho_thread_id id)
{
    uint64_t before = thread_mount.fiber != NULL ? fiber_impersonated_id(thread_mount.fiber)
                                                 : thread_mount.impersonated_id;
    if (thread_mount.fiber != NULL)
        atomic_store_explicit(&thread_mount.fiber->impersonated_id, id, memory_order_relaxed);
    else
        thread_mount.impersonated_id = id;
    change_publish(thread_mount.fiber);
    return before;
}

static void self_set_excluded(bool is_excluded)
{
    thread_mount.is_excluded = is_excluded;
    thread_current();
    struct live_thread *entry = registry_self();
    if (entry != NULL)
        thread_set_own_excluded(entry, is_excluded);
}

void tacho_thread_exclude(void)
{
    self_set_excluded(true);
}

void tacho_thread_include(void)
{
    self_set_excluded(false);
}

static void fiber_set_excluded(tacho_fiber *fiber, bool is_excluded)
{
    if (fiber == NULL)
        return;
    atomic_store(&fiber->is_excluded, is_excluded);
    change_publish(fiber);
}

void tacho_fiber_exclude(tacho_fiber *fiber)
{
    fiber_set_excluded(fiber, true);
}

void tacho_fiber_include(tacho_fiber *fiber)
{
    fiber_set_excluded(fiber, false);
}
