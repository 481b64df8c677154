#include "lib/core/registry.h"

#include "lib/core/own_stack.h"
#include "lib/core/segments.h"
#include "lib/core/signal_stack.h"
#include "lib/core/slot.h"
#include "lib/core/thread.h"
#include "lib/core/thread_data.h"
#include "lib/core/thread_life.h"

#include <tacho/threads.h>

#include <errno.h>
#include <pthread.h>
#include <unistd.h>

/* What a thread set with tacho_thread_register() and its kin. It is thread-local and survives a
 * fork. */

static THREAD_LOCAL struct {
    uint32_t depth;
    uint32_t sleep_depth;
    struct thread_name name; /* empty unless it has given one since it last unregistered */
} own;

/* Copies the registration into the calling thread's new entry. */
static void registration_restore(struct live_thread *thread)
{
    atomic_store(&thread->is_registered, own.depth > 0);
    atomic_store(&thread->is_sleeping, own.sleep_depth > 0);
    if (own.name.text[0] != '\0')
        thread_rename(thread, own.name.text);
}

void tacho_thread_rename(const char *name)
{
    struct live_thread *thread = registry_self();
    /* Note the kernel's name first, so that an earlier rename is not mistaken for a later one. */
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

enum {
    FIRST_THREADS = 64,
    SEGMENT_COUNT = 10,
    MAX_THREADS = FIRST_THREADS << (SEGMENT_COUNT - 1),
    BUCKET_COUNT = 256,
    REUSE_TRIES = 4,
    VISIT_BATCH = 16, /* taking the lock costs two system calls */
};

struct registry {
    _Atomic bool is_open; /* false once a fork has wiped it */
    _Atomic bool has_region;
    _Atomic bool is_full; /* spares threads without a slot the lock, until one is retired */
    _Atomic uint32_t entry_count;
    _Atomic uint32_t live_count;
    _Atomic uint64_t main_id;

    struct lock lock;
    uint32_t slot_count;
    struct live_thread *buckets[BUCKET_COUNT]; /* by tid; all but the gone */
    struct live_thread *oldest_retired;        /* the ended and the gone */
    struct live_thread *newest_retired;
    struct live_thread *_Atomic segments[SEGMENT_COUNT]; /* but for segment 0, which follows */
    struct live_thread first_threads[FIRST_THREADS];
};

static struct live_thread *entry_at(struct registry *registry, uint32_t index)
{
    int segment = segment_of(index, FIRST_THREADS);
    struct live_thread *entries =
        segment == 0 ? registry->first_threads : registry->segments[segment];
    return &entries[index - segment_start(segment, FIRST_THREADS)];
}

static bool entries_refuse(const struct registry *registry, enum obstacle obstacle)
{
    if (registry->has_region)
        atomic_fetch_or(&recorder.region->obstacles, obstacle);
    return false;
}

/* Makes sure that there is memory for one more entry. */
static bool entries_extend(struct registry *registry)
{
    _Static_assert(MAX_THREADS == 32768, "the advice on OBSTACLE_THREAD_COUNT states the limit");
    if (registry->entry_count == MAX_THREADS)
        return entries_refuse(registry, OBSTACLE_THREAD_COUNT);
    int segment = segment_of(registry->entry_count, FIRST_THREADS);
    if (segment != 0 && registry->segments[segment] == NULL)
        registry->segments[segment] = recorder_map_private(segment_length(segment, FIRST_THREADS) *
                                                           sizeof(struct live_thread));
    return segment == 0 || registry->segments[segment] != NULL ||
           entries_refuse(registry, OBSTACLE_THREAD_MEMORY);
}

/* A child leaves its parent's registry mapped, because thread_self may still point into it. */
static struct registry *_Atomic current;
static _Atomic bool had_region; /* in this process or one that forked it */

static struct live_thread no_thread;
THREAD_LOCAL struct live_thread *thread_self = &no_thread;
static THREAD_LOCAL struct live_thread *own_entry; /* set even if it has no slot */

static pthread_key_t exit_key;

uint64_t registry_new_id(void)
{
    static _Atomic uint64_t last_id;
    return atomic_fetch_add_explicit(&last_id, 1, memory_order_relaxed) + 1;
}

static struct live_thread **bucket_find(struct registry *registry, pid_t tid)
{
    struct live_thread **link = &registry->buckets[(uint32_t)tid % BUCKET_COUNT];
    while (*link != NULL && (*link)->tid != tid)
        link = &(*link)->next_in_bucket;
    return link;
}

static void thread_mark_gone(struct registry *registry, struct live_thread *thread)
{
    *bucket_find(registry, thread->tid) = thread->next_in_bucket;
    thread->life = THREAD_GONE;
}

static void retired_push(struct registry *registry, struct live_thread *thread)
{
    thread->next_retired = NULL;
    if (registry->oldest_retired == NULL)
        registry->oldest_retired = thread;
    else
        registry->newest_retired->next_retired = thread;
    registry->newest_retired = thread;
}

static struct live_thread *retired_take(struct registry *registry)
{
    for (int i = 0; i < REUSE_TRIES && registry->oldest_retired != NULL; i++) {
        struct live_thread *thread = registry->oldest_retired;
        registry->oldest_retired = thread->next_retired;
        if (thread->life == THREAD_ENDED && !thread_exists(thread->tid))
            thread_mark_gone(registry, thread);
        /* Pairs with the release in thread_unpin(). */
        if (thread->life == THREAD_GONE && atomic_load(&thread->pins) == 0)
            return thread;
        retired_push(registry, thread);
    }
    return NULL;
}

/* An entry keeps its slot for good. */
static bool entry_find_slot(struct registry *registry, struct live_thread *thread)
{
    struct slot *slot = thread->slot == NULL ? slot_create(registry->slot_count) : NULL;
    if (slot != NULL) {
        registry->slot_count++;
        /* Pairs with the acquire in losses_copy(). */
        __atomic_store_n(&thread->slot, slot, __ATOMIC_RELEASE);
    }
    return thread->slot != NULL;
}

static struct live_thread *entry_take(struct registry *registry)
{
    struct live_thread *thread = retired_take(registry);
    bool is_new = thread == NULL && entries_extend(registry);
    if (is_new)
        thread = entry_at(registry, registry->entry_count);
    if (thread == NULL || (registry->has_region && !entry_find_slot(registry, thread))) {
        atomic_store(&registry->is_full, registry->oldest_retired == NULL);
        return NULL;
    }
    registry->entry_count += is_new;
    return thread;
}

static struct live_thread *thread_add(struct registry *registry, pid_t tid,
                                      struct thread_origin origin, const char *kernel_name)
{
    struct live_thread *thread = entry_take(registry);
    if (thread == NULL)
        return NULL;

    thread_begin(thread, registry_new_id(), tid, origin, kernel_name);
    thread->life = THREAD_FOUND;
    atomic_store_explicit(&thread->handle, 0, memory_order_relaxed);
    thread->next_in_bucket = NULL;
    *bucket_find(registry, tid) = thread;
    atomic_fetch_add(&registry->live_count, 1);
    if (thread->is_main)
        atomic_store(&registry->main_id, thread->id);
    if (thread->slot != NULL)
        thread_start_recording(thread);
    return thread;
}

static void thread_end(struct registry *registry, struct live_thread *thread)
{
    thread_finish(thread);
    thread->life = THREAD_ENDED;
    retired_push(registry, thread);
    atomic_fetch_sub(&registry->live_count, 1);
    atomic_store(&registry->is_full, false);
}

void registry_retire(struct live_thread *thread)
{
    thread_end(current, thread);
    thread_mark_gone(current, thread);
}

static bool thread_is_live(const struct live_thread *thread)
{
    return thread->life == THREAD_FOUND || thread->life == THREAD_ATTACHED;
}

static struct live_thread *thread_add_self(struct registry *registry, struct thread_origin origin)
{
    pid_t tid = gettid();
    struct live_thread *thread = *bucket_find(registry, tid);
    /* An attached thread would know its entry, so this entry is an earlier thread's with the same
     * tid. */
    if (thread != NULL && thread->life != THREAD_FOUND) {
        if (thread->life == THREAD_ATTACHED)
            thread_end(registry, thread);
        thread_mark_gone(registry, thread);
        thread = NULL;
    }
    if (thread != NULL)
        thread_set_origin(thread, origin);
    else if ((thread = thread_add(registry, tid, origin, NULL)) == NULL)
        return NULL;

    thread->life = THREAD_ATTACHED;
    atomic_store_explicit(&thread->handle, (uintptr_t)pthread_self(), memory_order_relaxed);
    thread_follow_own_kernel_name(thread);
    registration_restore(thread);
    thread_restore_mount(thread);
    return thread;
}

static struct live_thread *registry_join(struct registry *registry, struct thread_origin origin)
{
    lock_take(&registry->lock, LOCK_REGISTRY);
    /* A signal handler may have come first. */
    struct live_thread *thread = registry_check_pointer(own_entry);
    if (thread == NULL)
        thread = own_entry = thread_add_self(registry, origin);
    if (thread != NULL && thread->slot != NULL) {
        thread_self = thread;
        recorder.hooks->fiber_restore(thread);
        signal_stack_install(thread);
    }
    lock_give(&registry->lock, LOCK_REGISTRY);
    /* After the lock, since this allocates in a program that has made many keys. */
    pthread_setspecific(exit_key, thread);
    return thread;
}

static void thread_leave(void *entry)
{
    struct live_thread *thread = registry_check_pointer(entry);
    if (thread == NULL)
        return;
    struct registry *registry = current;
    lock_take(&registry->lock, LOCK_REGISTRY);
    if (thread_is_live(thread)) {
        thread_follow_own_kernel_name(thread);
        thread_end(registry, thread);
    }
    lock_give(&registry->lock, LOCK_REGISTRY);
    if (registry_is_current())
        recorder.hooks->thread_exited();
}

static void on_thread_exit(void *entry)
{
    thread_data_unlock();
    own_stack_call(thread_leave, entry);
}

static void registry_map(void)
{
    struct registry *registry = recorder_map_private(sizeof *registry);
    if (registry == NULL)
        return;
    registry->is_open = true;
    current = registry;
}

static void registry_map_first(void)
{
    if (pthread_key_create(&exit_key, on_thread_exit) == 0)
        registry_map();
}

/* This process's registry, made if need be. NULL if there is no memory. */
static struct registry *registry_open(void)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    if (current == NULL)
        pthread_once(&once, registry_map_first);
    struct registry *registry = current;
    if (registry == NULL || registry->is_open)
        return registry;

    lock_take(&registry->lock, LOCK_REGISTRY);
    if (current == registry)
        registry_map();
    lock_give(&registry->lock, LOCK_REGISTRY);
    return current != registry ? current : NULL;
}

bool registry_adopt_region(void)
{
    struct registry *registry = registry_open();
    if (registry == NULL)
        return false;
    lock_take(&registry->lock, LOCK_REGISTRY);
    for (uint32_t i = 0; i < registry->entry_count; i++)
        if (thread_is_live(entry_at(registry, i)) &&
            entry_find_slot(registry, entry_at(registry, i)))
            thread_start_recording(entry_at(registry, i));
    registry->has_region = true;
    had_region = true;
    lock_give(&registry->lock, LOCK_REGISTRY);
    return true;
}

bool registry_is_current(void)
{
    struct registry *registry = current;
    return registry != NULL && atomic_load(&registry->has_region);
}

static bool fork_was_unseen(void)
{
    return had_region && !registry_is_current();
}

static bool slot_may_be_had(void)
{
    const struct live_thread *known = registry_check_pointer(own_entry);
    return registry_is_current() && (known != NULL ? known->slot != NULL : !current->is_full);
}

static void thread_attach(void *origin)
{
    if (fork_was_unseen())
        recorder.hooks->forked();
    if (slot_may_be_had())
        registry_join(current, *(struct thread_origin *)origin);
}

struct live_thread *registry_attach(struct thread_origin origin)
{
    if (fork_was_unseen() || slot_may_be_had())
        own_stack_call(thread_attach, &origin);
    return registry_check_pointer(thread_self);
}

struct live_thread *thread_attach_slowly(void)
{
    return registry_attach((struct thread_origin){0});
}

struct live_thread *registry_self(void)
{
    struct live_thread *thread = registry_check_pointer(own_entry);
    if (LIKELY(thread != NULL && current->is_open))
        return thread;
    int saved_errno = errno;
    struct registry *registry = registry_open();
    bool has_room = registry != NULL && !registry->is_full;
    thread = has_room ? registry_join(registry, (struct thread_origin){0}) : NULL;
    errno = saved_errno;
    return thread;
}

uint64_t registry_main_id(void)
{
    if (registry_self() == NULL && !registry_is_current())
        return 0;
    if (current->main_id == 0 && !current->is_full)
        registry_add_found(getpid(), program_invocation_short_name);
    return current->main_id;
}

void registry_add_found(pid_t tid, const char *name)
{
    struct registry *registry = current;
    lock_take(&registry->lock, LOCK_REGISTRY);
    if (*bucket_find(registry, tid) == NULL && thread_exists(tid))
        thread_add(registry, tid, (struct thread_origin){0}, name);
    lock_give(&registry->lock, LOCK_REGISTRY);
}

struct slot *registry_spare_slot(void)
{
    struct registry *registry = current;
    lock_take(&registry->lock, LOCK_REGISTRY);
    struct slot *slot = slot_create(registry->slot_count);
    if (slot != NULL) {
        registry->slot_count++;
        slot_join_list(slot);
    }
    lock_give(&registry->lock, LOCK_REGISTRY);
    return slot;
}

size_t registry_visit(registry_visitor *visit, void *state)
{
    struct registry *registry = current;
    size_t visited = 0;

    lock_take(&registry->lock, LOCK_REGISTRY);
    for (uint32_t i = 0; i < registry->entry_count; i++) {
        if (!thread_is_live(entry_at(registry, i)) || entry_at(registry, i)->slot == NULL)
            continue;
        visit(entry_at(registry, i), state);
        if (++visited % VISIT_BATCH == 0) {
            lock_give(&registry->lock, LOCK_REGISTRY);
            lock_take(&registry->lock, LOCK_REGISTRY);
        }
    }
    lock_give(&registry->lock, LOCK_REGISTRY);
    return visited;
}

void registry_visit_self(registry_visitor *visit, void *state)
{
    struct live_thread *thread = registry_check_pointer(own_entry);
    if (thread == NULL)
        return;
    struct registry *registry = current;
    lock_take(&registry->lock, LOCK_REGISTRY);
    if (thread_is_live(thread) && thread->slot != NULL)
        visit(thread, state);
    lock_give(&registry->lock, LOCK_REGISTRY);
}

bool registry_visit_tid(pid_t tid, registry_visitor *visit, void *state)
{
    struct registry *registry = current;
    if (registry == NULL)
        return false;
    lock_take(&registry->lock, LOCK_REGISTRY);
    struct live_thread *thread = *bucket_find(registry, tid);
    if (thread != NULL && visit != NULL)
        visit(thread, state);
    lock_give(&registry->lock, LOCK_REGISTRY);
    return thread != NULL;
}

struct live_thread *registry_pin_next(uint32_t *position, uint64_t id)
{
    struct registry *registry = current;
    while (registry != NULL && *position < registry->entry_count) {
        struct live_thread *thread = entry_at(registry, (*position)++);
        if ((id != 0 && thread->id != id) || !thread_pin(thread))
            continue;
        if (id == 0 || thread->id == id)
            return thread;
        thread_unpin(thread);
    }
    return NULL;
}

struct live_thread *registry_pin(uint64_t id)
{
    return id != 0 ? registry_pin_next(&(uint32_t){0}, id) : NULL;
}

void registry_hold_still(void (*work)(void *state), void *state)
{
    struct registry *registry = current;
    if (registry == NULL)
        return;
    lock_take(&registry->lock, LOCK_REGISTRY);
    work(state);
    lock_give(&registry->lock, LOCK_REGISTRY);
}

void registry_prepare_fork(void)
{
    const struct live_thread *thread = registry_check_pointer(own_entry);
    if (thread != NULL && current->is_open)
        thread_mount.is_excluded = fiber_is_excluded(&thread->itself);
}

size_t registry_live_count(void)
{
    return atomic_load(&current->live_count);
}

struct live_thread *registry_check_pointer(void *pointer)
{
    struct registry *registry = current;
    if (registry == NULL)
        return NULL;
    const struct live_thread *entries = registry->first_threads;
    for (int segment = 0; entries != NULL; entries = registry->segments[segment]) {
        if ((uintptr_t)pointer - (uintptr_t)entries <
            segment_length(segment, FIRST_THREADS) * sizeof *entries)
            return pointer;
        if (++segment == SEGMENT_COUNT)
            break;
    }
    return NULL;
}

bool registry_owns_region(void)
{
    return registry_is_current() && recorder.region->identity.pid == (uint32_t)getpid();
}
