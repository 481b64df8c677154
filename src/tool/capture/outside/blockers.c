/* Finds what an open wait is for: a lock and its holder, a file or a socket. */
#include "common/proc/descriptors.h"
#include "common/proc/ids.h"
#include "tool/capture/outside/state.h"

#include <fcntl.h>
#include <unistd.h>

enum {
    SEARCH_PARTS = 200, /* searches of the kernel's tables get one part in this many of a CPU */
    SEARCH_BURST_NS = 50 * MILLISECOND_NS,
};

#define NAME_OF(kind, name, ...) name,

static const char *const NAMES[] = {CALL_KINDS(NAME_OF)};

static bool memory_copy(void *state, uint64_t address, void *out, size_t size_bytes)
{
    const struct outside_thread *thread = state;
    return process_memory_read(thread->tid, out, address, size_bytes) == size_bytes;
}

static bool is_lock(const struct blocker *blocker)
{
    return blocker->kind == BLOCKER_MUTEX || blocker->kind == BLOCKER_RWLOCK ||
           blocker->kind == BLOCKER_JOIN;
}

/* Memory and arguments have the ids of the process's own namespace. */
static const struct outside_thread *holder_find(const struct outside_thread *waiter, pid_t own_tid)
{
    const struct outside *outside = waiter->process->outside;
    if (waiter->process->pid_namespace == outside->pid_namespace)
        return thread_find(outside, own_tid);
    GHashTableIter threads;
    g_hash_table_iter_init(&threads, outside->threads);
    for (void *value; g_hash_table_iter_next(&threads, NULL, &value);) {
        const struct outside_thread *thread = value;
        if (thread->own_tid == own_tid &&
            thread->process->pid_namespace == waiter->process->pid_namespace)
            return thread;
    }
    return NULL;
}

void blocker_resolve_holder(const struct outside_thread *thread, struct place *place)
{
    struct blocker *blocker = &place->blocker->blocker;
    const struct outside_process *process = thread->process;
    const struct outside_thread *holder = holder_find(thread, (pid_t)blocker->holder);
    bool is_nested = process->pid_namespace != process->outside->pid_namespace;
    /* A lock that is not shared has a holder in another process only as a fork's copy. */
    bool is_own = is_lock(blocker) && !(blocker->flags & BLOCKER_IS_SHARED);
    if (holder && (!is_own || holder->process == process)) {
        place->holder_tid = holder->tid;
        blocker->holder =
            (uint32_t)(process->outside->options.inside ? holder->own_tid : holder->tid);
        return;
    }
    struct proc_stat stat;
    if (!is_lock(blocker) || blocker->flags & BLOCKER_IS_ROBUST ||
        (!is_nested &&
         (is_own ? proc_read_stat(process->pid, (pid_t)blocker->holder, &stat)
                 : proc_read_stat((pid_t)blocker->holder, 0, &stat)) &&
         stat.state != 'Z'))
        return;
    /* After a fork, the main thread still holds its locks under the id that it had before. */
    bool may_live =
        is_nested || blocker->flags & BLOCKER_IS_SHARED ||
        (thread->tid != process->pid && proc_read_stat(process->pid, 0, &stat) && stat.is_forked);
    blocker->flags |= may_live ? BLOCKER_HOLDER_IS_UNSEEN : BLOCKER_HOLDER_IS_GONE;
}

/* Whoever turns the markers of file and socket calls off expects no paths in the recording. */
static bool wants_path(const struct outside_thread *thread, enum blocker_kind kind)
{
    enum call_kind call = blocker_call_kind(kind);
    bool is_io = call >= CALL_ACCEPT && call <= CALL_CONNECT;
    call = is_io ? call : CALL_READ;
    return settings_for_site(&thread->process->outside->settings, NAMES[call], "tacho.io", "I/O")
        .enabled;
}

static void object_name(struct outside_thread *thread, struct built_blocker *cause)
{
    struct blocker *blocker = &cause->blocker;
    char name[WAIT_NAME_BYTES] = "";
    if (blocker->kind == BLOCKER_OPEN) {
        if (wants_path(thread, blocker->kind) &&
            strnlen(name, process_memory_read(thread->tid, name, blocker->address, sizeof name)) ==
                sizeof name)
            memcpy(name + sizeof name - sizeof "...", "...", sizeof "...");
        blocker->address = 0;
    } else if (blocker->address != 0) {
        cause->global = global_frame(thread->process, blocker->address);
    } else if (blocker->descriptor >= 0 && wants_path(thread, blocker->kind)) {
        descriptor_link(thread->process->pid, thread->tid, blocker->descriptor, name);
    }
    g_free((char *)cause->name);
    cause->name = g_strdup(name);
}

static void tables_search(const struct outside_thread *thread, struct place *place)
{
    struct outside *outside = thread->process->outside;
    struct built_blocker *cause = place->blocker;
    uint64_t inode = socket_inode(cause->name);
    uint64_t now_ns = monotonic_ns();
    if ((cause->blocker.kind != BLOCKER_FILE_LOCK && (inode == 0 || place->has_searched)) ||
        now_ns + (uint64_t)SEARCH_PARTS * SEARCH_BURST_NS < outside->search_due_ns)
        return;
    uint64_t before_ns = clock_ns(CLOCK_THREAD_CPUTIME_ID);
    struct proc_path tasks = proc_path(thread->process->pid, 0, "task");
    int directory = open(tasks.text, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (directory < 0)
        return;
    if (cause->blocker.kind == BLOCKER_FILE_LOCK) {
        cause->blocker.holder = file_lock_holder(directory, thread->process->pid, thread->tid,
                                                 cause->blocker.descriptor);
    } else {
        char name[WAIT_NAME_BYTES];
        g_strlcpy(name, cause->name, sizeof name);
        socket_find(directory, thread->tid, inode, name);
        g_free((char *)cause->name);
        cause->name = g_strdup(name);
    }
    close(directory);
    place->has_searched = true;
    outside->search_due_ns = MAX(outside->search_due_ns, now_ns) +
                             SEARCH_PARTS * (clock_ns(CLOCK_THREAD_CPUTIME_ID) - before_ns);
}

bool blocker_read(struct outside_thread *thread, struct place *place)
{
    if (place_awaits_gil(place))
        return gil_read(thread, place);
    bool is_first = !place->blocker;
    if (is_first)
        place->blocker = g_new0(struct built_blocker, 1);
    struct built_blocker *cause = place->blocker;
    uint32_t kind_before = cause->blocker.kind;
    bool reads = is_first || is_lock(&cause->blocker) ||
                 (kind_before == BLOCKER_FUTEX && !place->block.blocked.is_raw);
    if (reads) {
        struct memory_reader memory = {thread, memory_copy};
        uint64_t from_ns = monotonic_ns();
        struct blocker blocker = blocker_decode(&place->block.blocked, &memory);
        uint64_t to_ns = monotonic_ns();
        /* After a kill, the memory may be gone and the holder may have left its own wait. */
        struct proc_stat stat;
        if (cause->held_to_ns != 0 &&
            (!proc_read_stat(thread->process->pid, thread->tid, &stat) || stat.is_killed))
            return true;
        cause->blocker = blocker;
        place->holder_tid = 0;
        bool is_held = is_lock(&cause->blocker) && cause->blocker.holder != 0;
        cause->blocked_ns = place->seen_ns;
        cause->held_from_ns = is_held ? from_ns : 0;
        cause->held_to_ns = is_held ? to_ns : 0;
        thread->process->held_ns = MAX(thread->process->held_ns, cause->held_to_ns);
        if (cause->blocker.holder != 0)
            blocker_resolve_holder(thread, place);
        if (is_first || cause->blocker.kind != kind_before)
            object_name(thread, cause);
    }
    tables_search(thread, place);
    return reads;
}

/* Follows the holders until one can go on, has exited, or must have been met before. */
void blocker_check_deadlock(const struct outside_thread *thread)
{
    const struct outside *outside = thread->process->outside;
    struct place *first = waits_open_place(thread);
    for (guint left = g_hash_table_size(outside->threads); left > 0; left--) {
        const struct place *place = thread ? waits_open_place(thread) : NULL;
        if (!place || !place->blocker || place->blocker->held_to_ns == 0)
            return;
        const struct blocker *blocker = &place->blocker->blocker;
        if (blocker->flags & BLOCKER_HAS_TIMEOUT ||
            (blocker->flags & BLOCKER_IS_HANDED_OVER && place->holder_tid == thread->tid))
            return;
        if (place->is_deadlocked ||
            (blocker->flags & BLOCKER_HOLDER_IS_GONE && blocker->kind != BLOCKER_JOIN))
            break;
        thread = thread_find(outside, place->holder_tid);
    }
    if (thread)
        first->is_deadlocked = true;
}
