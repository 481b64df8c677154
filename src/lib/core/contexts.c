#include "lib/core/contexts.h"

#include <tacho/contexts.h>

uint64_t tacho_context(void)
{
    const struct live_thread *thread = thread_self;
    return channel_state(&thread->channels[CHANNEL_EVENTS]) != CHANNEL_CLOSED
               ? context_current(thread)
               : 0;
}

uint64_t tacho_context_set(uint64_t context)
{
    struct live_thread *thread = thread_current();
    if (thread == NULL)
        return 0;
    uint64_t before = context_current(thread);
    context_change(thread, context);
    return before;
}
