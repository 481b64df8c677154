/* Shows in a thread's slot the request that it has read and not answered, so that a dump and the
 * watchdog find one that hangs. Safe in a signal handler; keeps errno.
 *
 * A message may need no reply, so the request is hidden as soon as the thread may be waiting for
 * its next input. It is still recorded if it gets its reply.
 */
#pragma once

#include "lib/probes/streams/markers.h"

/* NULL if the thread can have none. */
struct slot *open_request_prepare(void);

/* For a request that another thread has read. */
void open_request_hide_in(uint32_t holder, uint64_t request_ticks);

/* The offset of the calling thread's slot, or 0. */
static inline uint32_t open_request_holder(void)
{
    const struct slot *slot = thread_self->slot;
    return slot != NULL ? (uint32_t)((const char *)slot - (const char *)recorder.region) : 0;
}

static inline void open_request_show(uint64_t request_ticks)
{
    struct slot *slot = thread_self->slot;
    if (UNLIKELY(slot == NULL || LOAD(slot->request.site) == 0))
        slot = open_request_prepare();
    if (LIKELY(slot != NULL && thread_gives_markers(thread_self)))
        STORE(slot->request.start_ticks, request_ticks);
}

static inline void open_request_hide(void)
{
    struct slot *slot = thread_self->slot;
    if (LIKELY(slot != NULL))
        STORE(slot->request.start_ticks, 0);
}
