#include "runtime/hooks.h"

#include "recorder/registry.h"
#include "runtime/runtime.h"
#include "runtime/service.h"
#include "sampler/handler.h"
#include "sampler/sampler.h"

#include <errno.h>

static uint64_t thread_creating(void *(*start)(void *))
{
    const struct thread *parent = start != service_main ? thread_current() : NULL;
    return parent != NULL ? parent->id : 0;
}

static void thread_created(uint64_t parent_id)
{
    registry_attach(parent_id);
}

static void refresh_name(struct thread *thread, void *state)
{
    (void)state;
    registry_refresh_own_name(thread);
}

static void thread_renamed(void)
{
    registry_visit_self(refresh_name, NULL);
}

/* A child of vfork has its own handlers, and no timers. */
static void yield_signal(void)
{
    int saved_errno = errno;
    if (runtime_owns_region())
        sampler_yield_signal();
    errno = saved_errno;
}

const struct runtime_hooks tacho_runtime_hooks_ = {
    .thread_creating = thread_creating,
    .thread_created = thread_created,
    .thread_renamed = thread_renamed,
    .announce_end = runtime_announce_end,
    .signal = sampler_signal,
    .owns_signal = handler_owns,
    .yield_signal = yield_signal,
};
