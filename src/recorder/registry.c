#include "recorder/registry.h"

#include "recorder/area.h"
#include "recorder/lock.h"
#include "recorder/slot.h"

#include <errno.h>
#include <pthread.h>
#include <sys/prctl.h>
#include <unistd.h>

enum {
    BUCKET_COUNT = 256,
    REUSE_TRIES = 4,
    VISIT_BATCH = 16, /* taking the lock costs two system calls */
};

struct registry {
    _Atomic bool is_current;
    _Atomic uint32_t live_count;
    _Atomic bool is_full; /* spares threads without a slot the lock, until one is retired */
    uint32_t capacity;

    struct lock lock;
    uint32_t slot_count;
    uint64_t last_id;
    struct thread *buckets[BUCKET_COUNT]; /* by tid; all but the gone */
    struct thread *oldest_retired;        /* the ended and the gone */
    struct thread *newest_retired;
    struct thread threads[]; /* by slot index */
};

/* A child leaves its parent's registry mapped, because thread_self may still point into it. */
static struct registry *_Atomic current;

static struct thread no_thread;
_Thread_local struct thread *thread_self = &no_thread;

static pthread_key_t exit_key;

bool thread_exists(pid_t tid)
{
    return tgkill(getpid(), tid, 0) == 0 || errno != ESRCH;
}

static struct thread **bucket_find(struct registry *registry, pid_t tid)
{
    struct thread **link = &registry->buckets[(uint32_t)tid % BUCKET_COUNT];
    while (*link != NULL && (*link)->tid != tid)
        link = &(*link)->next_in_bucket;
    return link;
}

static void thread_mark_gone(struct registry *registry, struct thread *thread)
{
    *bucket_find(registry, thread->tid) = thread->next_in_bucket;
    thread->life = THREAD_GONE;
}

static void retired_push(struct registry *registry, struct thread *thread)
{
    thread->next_retired = NULL;
    if (registry->oldest_retired == NULL)
        registry->oldest_retired = thread;
    else
        registry->newest_retired->next_retired = thread;
    registry->newest_retired = thread;
}

static struct thread *retired_take(struct registry *registry)
{
    for (int i = 0; i < REUSE_TRIES && registry->oldest_retired != NULL; i++) {
        struct thread *thread = registry->oldest_retired;
        registry->oldest_retired = thread->next_retired;
        if (thread->life == THREAD_ENDED && !thread_exists(thread->tid))
            thread_mark_gone(registry, thread);
        if (thread->life == THREAD_GONE)
            return thread;
        retired_push(registry, thread);
    }
    return NULL;
}

static struct thread *thread_create(struct registry *registry)
{
    struct slot *slot = slot_create(registry->slot_count);
    if (slot == NULL) {
        atomic_store(&registry->is_full, registry->oldest_retired == NULL);
        return NULL;
    }
    struct thread *thread = &registry->threads[registry->slot_count++];
    thread->slot = slot;
    return thread;
}

static struct thread *thread_add(struct registry *registry, pid_t tid, uint64_t parent_id,
                                 const char *name)
{
    struct thread *reused = retired_take(registry);
    struct thread *thread = reused != NULL ? reused : thread_create(registry);
    if (thread == NULL)
        return NULL;

    thread->id = ++registry->last_id;
    thread->tid = tid;
    thread->life = THREAD_FOUND;
    thread->next_in_bucket = NULL;
    *bucket_find(registry, tid) = thread;
    atomic_fetch_add(&registry->live_count, 1);

    thread_begin(thread, parent_id, name);
    if (reused == NULL)
        slot_join_list(thread->slot);
    recorder.hooks->thread_started(thread);
    return thread;
}

static void thread_end(struct registry *registry, struct thread *thread)
{
    recorder.hooks->thread_ending(thread);
    thread_finish(thread);
    thread->life = THREAD_ENDED;
    retired_push(registry, thread);
    atomic_fetch_sub(&registry->live_count, 1);
    atomic_store(&registry->is_full, false);
}

void registry_retire(struct thread *thread)
{
    thread_end(current, thread);
    thread_mark_gone(current, thread);
}

void registry_refresh_own_name(struct thread *thread)
{
    char name[16] = "";
    prctl(PR_GET_NAME, name);
    thread_rename(thread, name);
}

static struct thread *thread_add_self(struct registry *registry, uint64_t parent_id)
{
    pid_t tid = gettid();
    struct thread *thread = *bucket_find(registry, tid);
    /* One that has called in would know its slot, so this is an earlier thread with the same tid.
     */
    if (thread != NULL && thread->life != THREAD_FOUND) {
        if (thread->life == THREAD_ATTACHED)
            thread_end(registry, thread);
        thread_mark_gone(registry, thread);
        thread = NULL;
    }
    if (thread == NULL)
        thread = thread_add(registry, tid, parent_id, "");
    if (thread == NULL)
        return NULL;

    thread->life = THREAD_ATTACHED;
    thread_self = thread;
    registry_refresh_own_name(thread);
    return thread;
}

struct thread *registry_attach(uint64_t parent_id)
{
    int saved_errno = errno;
    if (current != NULL && !registry_is_current())
        recorder.hooks->forked();

    struct registry *registry = current;
    struct thread *thread = NULL;
    if (registry_is_current() && !atomic_load(&registry->is_full)) {
        lock_take(&registry->lock);
        /* A signal handler may have come first. */
        thread = registry_check_pointer(thread_self);
        if (thread == NULL)
            thread = thread_add_self(registry, parent_id);
        lock_give(&registry->lock);
        /* After the lock, since this allocates in a program that has made many keys. */
        pthread_setspecific(exit_key, thread);
    }
    errno = saved_errno;
    return thread;
}

struct thread *thread_attach_slowly(void)
{
    return registry_attach(0);
}

static void thread_end_self(struct thread *thread, void *state)
{
    (void)state;
    registry_refresh_own_name(thread);
    thread_end(current, thread);
}

static void on_thread_exit(void *thread)
{
    (void)thread;
    registry_visit_self(thread_end_self, NULL);
}

bool registry_create(void)
{
    if (current == NULL && pthread_key_create(&exit_key, on_thread_exit) != 0)
        return false;
    uint32_t capacity = pool_share_bytes(POOL_SLOTS) / slot_size_bytes();
    struct registry *registry =
        recorder_map_private(sizeof *registry + capacity * sizeof(struct thread));
    if (registry == NULL)
        return false;

    thread_self = &no_thread;
    registry->capacity = capacity;
    registry->is_current = true;
    current = registry;
    return true;
}

bool registry_is_current(void)
{
    struct registry *registry = current;
    return registry != NULL && atomic_load(&registry->is_current);
}

bool registry_knows(pid_t tid)
{
    struct registry *registry = current;
    lock_take(&registry->lock);
    bool is_known = *bucket_find(registry, tid) != NULL;
    lock_give(&registry->lock);
    return is_known;
}

void registry_add_found(pid_t tid, const char *name)
{
    struct registry *registry = current;
    lock_take(&registry->lock);
    if (*bucket_find(registry, tid) == NULL && thread_exists(tid))
        thread_add(registry, tid, 0, name);
    lock_give(&registry->lock);
}

static bool thread_is_live(const struct thread *thread)
{
    return thread->life == THREAD_FOUND || thread->life == THREAD_ATTACHED;
}

size_t registry_visit(void (*visit)(struct thread *thread, void *state), void *state)
{
    struct registry *registry = current;
    size_t visited = 0;

    lock_take(&registry->lock);
    for (uint32_t i = 0; i < registry->slot_count; i++) {
        if (!thread_is_live(&registry->threads[i]))
            continue;
        visit(&registry->threads[i], state);
        if (++visited % VISIT_BATCH == 0) {
            lock_give(&registry->lock);
            lock_take(&registry->lock);
        }
    }
    lock_give(&registry->lock);
    return visited;
}

void registry_visit_self(void (*visit)(struct thread *thread, void *state), void *state)
{
    struct thread *thread = registry_check_pointer(thread_self);
    if (thread == NULL)
        return;
    struct registry *registry = current;
    lock_take(&registry->lock);
    if (thread_is_live(thread))
        visit(thread, state);
    lock_give(&registry->lock);
}

size_t registry_live_count(void)
{
    return atomic_load(&current->live_count);
}

struct thread *registry_check_pointer(void *pointer)
{
    struct registry *registry = current;
    if (registry == NULL)
        return NULL;
    uintptr_t offset = (uintptr_t)pointer - (uintptr_t)registry->threads;
    return offset / sizeof(struct thread) < registry->capacity ? pointer : NULL;
}
