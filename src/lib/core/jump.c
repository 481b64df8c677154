/* A handler that jumps may have interrupted Tacho, which then never lets go of what it held. */
#include "lib/core/jump.h"

#include "lib/core/own_stack.h"
#include "lib/core/stacks.h"
#include "lib/core/zone_extras.h"

static bool thread_holds_any(const struct live_thread *thread)
{
    return channel_state(&thread->channels[CHANNEL_EVENTS]) == CHANNEL_HELD ||
           channel_state(&thread->channels[CHANNEL_SAMPLES]) == CHANNEL_HELD ||
           workspace_is_any_borrowed();
}

/* A jump within the handler, or to another fiber, can still come back to the holder. */
static void holdings_recover(void *sp)
{
    struct live_thread *thread = thread_self;
    if (!unwind_jump_leaves_handlers(&thread->bounds, (uintptr_t)sp))
        return;
    workspaces_return_borrowed();
    for (int kind = 0; kind < CHANNEL_COUNT; kind++) {
        struct channel *channel = &thread->channels[kind];
        if (channel_state(channel) != CHANNEL_HELD)
            continue;
        channel_recover(channel);
        if (kind == CHANNEL_EVENTS)
            zone_extras_trim(thread);
        thread_count_loss(thread, LOSS_ABANDONED, 1);
        channel_release(channel);
    }
}

void jump_prepare(uintptr_t sp)
{
    if (UNLIKELY(thread_holds_any(thread_self)))
        own_stack_call(holdings_recover, (void *)sp);
    zones_abandon_scopes(sp);
}
