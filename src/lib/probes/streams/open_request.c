#include "lib/probes/streams/open_request.h"

#include "lib/core/own_stack.h"
#include "lib/core/registry.h"
#include "lib/probes/timed_calls.h"

static void slot_prepare(void *result)
{
    struct live_thread *thread = thread_current();
    if (thread == NULL)
        return;
    STORE(thread->slot->request.site, request_site_admit(thread) ?: SITE_ID_LIMIT);
    *(struct slot **)result = thread->slot;
}

struct slot *open_request_prepare(void)
{
    struct slot *slot = NULL;
    if (LOAD(traffic_rules.request_ticks) != 0 && thread_may_record_calls())
        own_stack_call(slot_prepare, (void *)&slot);
    return slot;
}

/* A holder from before a fork is an offset in another region, and matches nothing in this one. */
void open_request_hide_in(uint32_t holder, uint64_t request_ticks)
{
    if (holder == 0 || !registry_is_current())
        return;
    const struct region_area *pool = &recorder.region->pool;
    if (holder < pool->offset || holder - pool->offset + sizeof(struct slot) > pool->used_bytes)
        return;
    struct slot *slot = region_at(recorder.region, holder);
    if (LOAD(slot->request.start_ticks) == request_ticks)
        atomic_compare_exchange_strong(&slot->request.start_ticks, &request_ticks, 0);
}
