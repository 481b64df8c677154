/* What the process keeps privately about a fiber. A thread has one of these for itself, with id 0,
 * so that a switch has no special case.
 *
 * A fiber belongs to the thread that runs it, or while it is parked to whoever the program's own
 * scheduler has handed it to. Nothing here is shared otherwise.
 */
#pragma once

#include "common/format/fiber.h"

struct live_thread;

/* One cache line, which is all that a switch reads of it. */
struct tacho_fiber {
    _Alignas(64) uint64_t id;
    struct zone_stack *zones;
    struct fiber_state *state;
    uint64_t context; /* as in `zones` */
    uint64_t since_ticks;
    uint64_t running_ticks; /* up to since_ticks, if it is mounted */
    _Atomic uint64_t impersonated_id;
    uint32_t generation; /* of the region that `zones` and `state` are for; 0 for none */
    _Atomic bool is_excluded;
    bool was_announced; /* its start is in the ring */
    uint8_t index;      /* in its batch */
};

/* Fibers are allocated a batch at a time, and a batch is kept for good. */
struct fiber_batch {
    struct tacho_fiber fibers[FIBERS_PER_PAGE];
    _Atomic uint64_t next_free[FIBERS_PER_PAGE];
    struct zone_values *zone_values[FIBERS_PER_PAGE];
    _Atomic uint64_t page; /* generation << 32 | its offset in that region */
    struct fiber_batch *older;
    /* Has the names and parents, and stands in for a page that the region has no room for. */
    struct fiber_page own_page;
};

static inline struct fiber_batch *fiber_batch(const struct tacho_fiber *fiber)
{
    return (struct fiber_batch *)(fiber - fiber->index);
}

static inline const char *fiber_name(const struct tacho_fiber *fiber)
{
    return fiber_batch(fiber)->own_page.bodies[fiber->index].name;
}

static inline bool fiber_is_excluded(const struct tacho_fiber *fiber)
{
    return atomic_load_explicit(&fiber->is_excluded, memory_order_relaxed);
}

static inline uint64_t fiber_impersonated_id(const struct tacho_fiber *fiber)
{
    return atomic_load_explicit(&fiber->impersonated_id, memory_order_relaxed);
}

/* Gives a fiber its place in the region of the calling thread. */
void fiber_adopt(struct live_thread *thread, struct tacho_fiber *fiber);

/* Makes room for another zone on the full stack of the calling thread's fiber, if it can. */
bool fiber_deepen(struct live_thread *thread);
