#include "common/region/fiber_dump.h"

#include "common/format/fiber.h"
#include "common/region/state_dump.h"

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
    /* The count ends a list that has been damaged into a loop. */
    for (size_t left = view->pool.size_bytes / sizeof(struct fiber_page); left > 0; left--) {
        const struct fiber_page *page = view_at(view, &view->pool, offset, sizeof *page);
        if (!page)
            break;
        for (size_t i = 0; i < FIBERS_PER_PAGE; i++)
            copy_fiber(view, &page->states[i], &page->bodies[i], threads, open_zones);
        offset = view_read_once(&page->older_page);
    }
}
