/* Shows threads to the program. A thread is pinned only while it is copied, so a visitor that never
 * returns, or leaves by an exception, costs nothing. Only an updater holds a lock. */
#include "lib/core/registry.h"
#include "lib/core/slot.h"
#include "lib/core/thread.h"
#include "lib/core/thread_data.h"

#include <errno.h>
#include <sys/mman.h>
#include <tacho/threads.h>
#include <unistd.h>

/* It points into itself. */
struct thread_copy {
    tacho_thread_info info;
    struct thread_name name;
    tacho_thread_loss losses[LOSS_CAUSE_COUNT];
};

/* As the kernel does for getrusage(): the exact time, in the ratio of the ticks. */
static void cpu_copy(tacho_thread_info *info, const struct live_thread *thread)
{
    int saved_errno = errno;
    uint64_t total_ns = clock_ns(thread_cpu_clock(thread, CPU_CLOCK_TICKS));
    uint64_t user_ns = clock_ns(thread_cpu_clock(thread, CPU_CLOCK_USER_TICKS));
    info->cpu_ns = clock_ns(thread_cpu_clock(thread, CPU_CLOCK_EXACT));
    errno = saved_errno;
    if (total_ns > user_ns)
        info->system_ns =
            (uint64_t)((unsigned __int128)info->cpu_ns * (total_ns - user_ns) / total_ns);
    info->user_ns = info->cpu_ns - info->system_ns;
}

static void losses_copy(struct thread_copy *copy, const struct live_thread *thread)
{
#define X(enumerator, name, ...) name,
    static const char *const CAUSES[] = {LOSS_CAUSES(X)};
#undef X
    /* Pairs with the release in entry_find_slot(). */
    const struct slot *slot = __atomic_load_n(&thread->slot, __ATOMIC_ACQUIRE);
    if (slot == NULL)
        return;
    struct thread_identity identity;
    slot_read_identity(slot, &identity);
    for (int cause = 0; cause < LOSS_CAUSE_COUNT && identity.id == thread->id; cause++) {
        uint64_t records = atomic_load(&slot->loss[cause]) - identity.loss_before[cause];
        if (records != 0)
            copy->losses[copy->info.loss_count++] = (tacho_thread_loss){CAUSES[cause], records};
        copy->info.lost_records += records;
    }
}

/* The thread is pinned, or the registry locked. Returns false if the thread is gone: one that never
 * attached stays listed until the service thread notices. */
static bool thread_copy(struct thread_copy *copy, const struct live_thread *thread)
{
    bool is_excluded = fiber_is_excluded(&thread->itself);
    copy->name = thread_name_read(thread);
    copy->info = (tacho_thread_info){
        .size = sizeof copy->info,
        .id = thread->id,
        .parent_id = thread->parent_id,
        .start_ns = thread->start_ns,
        .tid = thread->tid,
        .is_main = thread->is_main,
        .is_registered = atomic_load(&thread->is_registered),
        .is_sleeping = atomic_load(&thread->is_sleeping),
        .is_sampled = atomic_load(&thread->sampling.is_armed) && !is_excluded,
        .gives_markers = recorder_gate_is_open(TACHO_GATE_MARKERS_) &&
                         thread_gives_markers(thread) && !is_excluded,
        .name = copy->name.text,
        .losses = copy->losses,
        .is_excluded = is_excluded,
    };
    losses_copy(copy, thread);
    cpu_copy(&copy->info, thread);
    return copy->info.cpu_ns != 0 || thread_exists(thread->tid);
}

/* Takes over the pin. */
static bool thread_show(struct live_thread *thread, tacho_thread_visitor *visit, void *state)
{
    struct thread_copy copy;
    bool is_alive = thread_copy(&copy, thread);
    thread_unpin(thread);
    if (is_alive && visit != NULL)
        visit(&copy.info, state);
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
    struct live_thread *thread = registry_pin(id);
    return thread != NULL && thread_show(thread, visit, state);
}

static void id_note(struct live_thread *thread, void *id)
{
    if (thread->life == THREAD_ATTACHED ||
        (thread->life == THREAD_FOUND && thread_exists(thread->tid)))
        *(tacho_thread_id *)id = thread->id;
}

tacho_thread_id tacho_thread_find(int32_t tid)
{
    tacho_thread_id id = 0;
    registry_self();
    if (tid == getpid())
        registry_main_id();
    registry_visit_tid(tid, id_note, &id);
    return id;
}

/* One mapping: this, then a pointer to each copy. */
struct list_mapping {
    tacho_thread_list list;
    size_t size_bytes;
    struct thread_copy copies[];
};

static void list_fill(void *result)
{
    size_t capacity = registry_live_count();
    size_t size_bytes =
        sizeof(struct list_mapping) + capacity * (sizeof(struct thread_copy) + sizeof(void *));
    struct list_mapping *mapping =
        mmap(NULL, size_bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (mapping == MAP_FAILED)
        return;
    const tacho_thread_info **threads = (const tacho_thread_info **)&mapping->copies[capacity];
    size_t count = 0;
    uint32_t position = 0;
    for (struct live_thread *thread; (thread = registry_pin_next(&position, 0)) != NULL;) {
        threads[count] = &mapping->copies[count].info;
        count += thread_copy(&mapping->copies[count], thread);
        thread_unpin(thread);
    }
    mapping->list = (tacho_thread_list){sizeof mapping->list, count, threads};
    mapping->size_bytes = size_bytes;
    *(const tacho_thread_list **)result = &mapping->list;
}

const tacho_thread_list *tacho_thread_list_take(void)
{
    const tacho_thread_list *list = NULL;
    int saved_errno = errno;
    registry_self();
    registry_hold_still(list_fill, (void *)&list);
    errno = saved_errno;
    return list;
}

void tacho_thread_list_free(const tacho_thread_list *list)
{
    struct list_mapping *mapping = (struct list_mapping *)list;
    int saved_errno = errno;
    if (mapping != NULL)
        munmap(mapping, mapping->size_bytes);
    errno = saved_errno;
}

bool tacho_thread_set_excluded(tacho_thread_id id, bool is_excluded)
{
    struct live_thread *thread = registry_pin(id);
    if (thread == NULL)
        return false;
    bool is_alive = thread_exists(thread->tid);
    thread_set_excluded(thread, is_excluded);
    thread_unpin(thread);
    return is_alive;
}

bool tacho_thread_is_excluded(tacho_thread_id id)
{
    struct live_thread *thread = registry_pin(id);
    if (thread == NULL)
        return false;
    bool is_excluded = fiber_is_excluded(&thread->itself);
    thread_unpin(thread);
    return is_excluded;
}

tacho_update_result tacho_thread_update_begin_(tacho_thread_id id, tacho_thread_updater *update,
                                               void *state, bool *is_begun)
{
    /* So that the lock is given back if the calling thread ends in the updater. */
    registry_self();
    struct live_thread *thread = registry_pin(id);
    tacho_update_result result = thread != NULL ? thread_data_lock(thread) : TACHO_UPDATE_NO_THREAD;
    if (result != TACHO_UPDATE_DONE)
        return result;
    *is_begun = true;
    struct thread_copy copy;
    if (!thread_copy(&copy, thread) || thread_has_ended(thread))
        return TACHO_UPDATE_NO_THREAD;
    if (update != NULL)
        update(&copy.info, &thread->data, state);
    return TACHO_UPDATE_DONE;
}

void tacho_thread_update_end_(void)
{
    thread_data_unlock();
}
