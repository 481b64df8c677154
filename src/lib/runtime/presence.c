#include "lib/runtime/presence.h"

#include "lib/core/lock.h"
#include "lib/core/registry.h"
#include "lib/runtime/host.h"
#include "lib/runtime/periodic.h"
#include "lib/runtime/runtime.h"
#include "lib/runtime/service.h"

static _Atomic int32_t spawned_count; /* less those that have exited, which one may do first */

void presence_reset(void)
{
    atomic_store(&spawned_count, 0);
}

void presence_thread_spawned(void)
{
    if (!registry_is_current() || lock_is_any_held())
        return;
    host_note_thread();
    atomic_fetch_add(&spawned_count, 1);
    if (runtime_awaits_thread())
        runtime_under_lock(runtime_start_thread_if_awaited);
    if (host_is_checked())
        presence_shed_thread();
}

/* The thread comes back only if it is still wanted. */
static void thread_dismiss(void)
{
    runtime_aside_begin();
    runtime_aside_end();
}

static bool thread_is_optional(void)
{
    return service_is_running() && !lock_is_any_held() && !runtime_requires_thread() &&
           registry_owns_region();
}

void presence_shed_thread(void)
{
    if (!registry_is_current() || !thread_is_optional())
        return;
    /* The registry lacks a thread that has yet to run, and can hold a sanitizer's own. */
    if (atomic_load(&spawned_count) > 0 || (!host_is_checked() && registry_live_count() > 1))
        return;
    host_forget_threads();
    runtime_under_lock(thread_dismiss);
}

bool presence_yield_slot(void)
{
    if (!thread_is_optional())
        return false;
    host_note_refusal();
    runtime_under_lock(thread_dismiss);
    return true;
}

/* A sanitizer has locked its own state by the time that its fork reaches the wrapper, and valgrind
 * counts a thread that still runs at exit as a leak. */
void presence_thread_exited(void)
{
    service_note_exit(0);
    atomic_fetch_sub(&spawned_count, 1);
    if (host_is_checked())
        presence_shed_thread();
}

bool presence_step_aside(void)
{
    if (!(service_is_running() || periodic_is_running()) || lock_is_any_held() ||
        !registry_owns_region())
        return false;
    runtime_under_lock(runtime_aside_begin);
    periodic_await_leave();
    return true;
}

void presence_step_back(void)
{
    runtime_under_lock(runtime_aside_end);
}

void presence_follow_rights(void)
{
    if (presence_step_aside())
        presence_step_back();
}
