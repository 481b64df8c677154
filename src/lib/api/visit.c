/* Shows threads to the program. A thread is pinned only while it is copied, so a visitor that never
 * returns, or leaves by an exception, costs nothing. */
#include "lib/core/registry.h"
#include "lib/core/thread.h"

#include <errno.h>
#include <tacho/threads.h>

static uint64_t cpu_ns_read(const struct live_thread *thread)
{
    int saved_errno = errno;
    uint64_t cpu_ns = clock_ns(thread_cpu_clock(thread, CPU_CLOCK_EXACT));
    errno = saved_errno;
    return cpu_ns;
}

/* Takes over the pin. */
static bool thread_show(struct live_thread *thread, tacho_thread_visitor *visit, void *state)
{
    struct thread_name name = thread_name_read(thread);
    tacho_thread_info info = {
        .size = sizeof info,
        .id = thread->id,
        .parent_id = thread->parent_id,
        .start_ns = thread->start_ns,
        .tid = thread->tid,
        .is_main = thread->is_main,
        .is_registered = atomic_load(&thread->is_registered),
        .is_sleeping = atomic_load(&thread->is_sleeping),
        .is_sampled = atomic_load(&thread->sampling.is_armed),
        .gives_markers = recorder_gate_is_open(TACHO_GATE_MARKERS_) && thread_gives_markers(thread),
        .cpu_ns = cpu_ns_read(thread),
        .name = name.text,
    };
    thread_unpin(thread);

    /* A thread that never attached stays listed until the service thread notices that it is gone.
     */
    bool is_alive = info.cpu_ns != 0 || thread_exists(info.tid);
    if (is_alive && visit != NULL)
        visit(&info, state);
    return is_alive;
}

size_t tacho_threads_visit(tacho_thread_visitor *visit, void *state)
{
    registry_self();
    size_t count = 0;
    uint32_t position = 0;
    for (struct live_thread *thread; (thread = registry_pin_next(&position, 0)) != NULL;)
        count += thread_show(thread, visit, state);
    return count;
}

bool tacho_thread_visit(tacho_thread_id id, tacho_thread_visitor *visit, void *state)
{
    struct live_thread *thread = id != 0 ? registry_pin_next(&(uint32_t){0}, id) : NULL;
    return thread != NULL && thread_show(thread, visit, state);
}
