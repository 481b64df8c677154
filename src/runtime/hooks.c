#include "runtime/hooks.h"

#include "recorder/registry.h"
#include "recorder/thread_name.h"
#include "runtime/runtime.h"
#include "runtime/service.h"
#include "sampler/handler.h"
#include "sampler/sampler.h"

#include <errno.h>

static struct thread_origin thread_creating(void *(*start)(void *), uintptr_t wrapper_cfa)
{
    (void)wrapper_cfa;
    const struct thread *parent = start != service_main ? thread_current() : NULL;
    return (struct thread_origin){parent != NULL ? parent->id : 0, 0};
}

static void thread_created(struct thread_origin origin)
{
    registry_attach(origin);
}

static void follow_name(struct thread *thread, void *name)
{
    thread_follow_kernel_name(thread, name);
}

static void thread_renamed(pid_t tid, const char *name)
{
    registry_visit_tid(tid, follow_name, (void *)name);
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
