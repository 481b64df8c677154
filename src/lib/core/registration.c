#include "lib/core/registration.h"

#include "lib/core/registry.h"
#include "lib/core/thread_name.h"

#include <tacho/threads.h>

static THREAD_LOCAL struct {
    uint32_t depth;
    uint32_t sleep_depth;
    struct thread_name name; /* empty unless it has given one since it last unregistered */
} own;

void registration_restore(struct live_thread *thread)
{
    atomic_store(&thread->is_registered, own.depth > 0);
    atomic_store(&thread->is_sleeping, own.sleep_depth > 0);
    if (own.name.text[0] != '\0')
        thread_rename(thread, own.name.text);
}

void tacho_thread_rename(const char *name)
{
    struct live_thread *thread = registry_self();
    /* A name that the kernel got earlier must not pass for a later one. */
    if (thread != NULL)
        thread_follow_own_kernel_name(thread);
    if (name == NULL || name[0] == '\0')
        return;
    own.name = thread_name_make(name);
    if (thread != NULL)
        thread_rename(thread, own.name.text);
}

tacho_thread_id tacho_thread_register(const char *name)
{
    struct live_thread *thread = registry_self();
    if (own.depth++ == 0) {
        tacho_thread_rename(name);
        if (thread != NULL)
            atomic_store(&thread->is_registered, true);
    }
    return thread != NULL ? thread->id : 0;
}

void tacho_thread_unregister(void)
{
    if (own.depth == 0)
        return;
    struct live_thread *thread = registry_self();
    if (--own.depth > 0)
        return;
    own.name.text[0] = '\0';
    if (thread != NULL) {
        thread_follow_own_kernel_name(thread);
        atomic_store(&thread->is_registered, false);
    }
}

tacho_thread_id tacho_thread_self(void)
{
    const struct live_thread *thread = registry_self();
    return thread != NULL ? thread->id : 0;
}

tacho_thread_id tacho_thread_main(void)
{
    return registry_main_id();
}

static void sleep_depth_set(uint32_t depth)
{
    own.sleep_depth = depth;
    struct live_thread *thread = registry_self();
    if (thread != NULL)
        atomic_store_explicit(&thread->is_sleeping, depth > 0, memory_order_relaxed);
}

void tacho_thread_sleep(void)
{
    sleep_depth_set(own.sleep_depth + 1);
}

void tacho_thread_wake(void)
{
    if (own.sleep_depth > 0)
        sleep_depth_set(own.sleep_depth - 1);
}
