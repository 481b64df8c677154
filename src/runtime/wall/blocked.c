#include "runtime/wall/blocked.h"

#include "runtime/procfs.h"
#include "runtime/timed_calls.h"
#include "runtime/wall/kernel_tables.h"
#include "unwind/module_ids.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/param.h>
#include <sys/syscall.h>
#include <unistd.h>

enum {
    /* A lock changes hands while a thread waits, so it is read again after a part of the wait. */
    REREAD_PARTS = 4,
    REREAD_MAX_NS = 200000000,

    SEARCH_AFTER_NS = 100000000,
    SEARCH_PARTS = 500, /* searches get one part in this many of a CPU */

    STAT_FLAGS_FIELD = 7,    /* after the name */
    FORKED_WITHOUT_EXEC = 64 /* the kernel's PF_FORKNOEXEC */
};

static bool memory_copy(void *state, uint64_t address, void *out, size_t size_bytes)
{
    (void)state;
    return kernel_copy(out, address, size_bytes) == size_bytes;
}

static struct blocker decode(const struct blocked_wait *wait)
{
    return blocker_decode(&wait->call, &(struct memory_reader){.read = memory_copy});
}

static bool task_is_gone(int directory, uint32_t tid, bool is_anywhere)
{
    char path[32];
    char line[128];
    (void)snprintf(path, sizeof path, "%s%u/stat", is_anywhere ? "../../" : "", tid);
    errno = 0;
    if (!procfs_read_line(directory, path, line, sizeof line))
        return errno == ENOENT;
    const char *name_end = strrchr(line, ')');
    return name_end != NULL && strncmp(name_end, ") Z", 3) == 0;
}

static bool process_may_be_forked(int directory)
{
    char line[256];
    procfs_read_task(directory, getpid(), "stat", line, sizeof line);
    const char *at = strrchr(line, ')');
    for (int i = 0; at != NULL && i < STAT_FLAGS_FIELD; i++)
        at = strchr(at + 1, ' ');
    return at == NULL || strtoul(at, NULL, 10) & FORKED_WITHOUT_EXEC;
}

/* After a fork, the main thread still holds its locks under the id that it had in the parent. */
static uint32_t holder_absence(int directory, const struct thread *thread,
                               const struct blocker *blocker)
{
    bool is_shared = blocker->flags & BLOCKER_IS_SHARED;
    if (blocker->holder == 0 || blocker->flags & BLOCKER_IS_ROBUST ||
        !task_is_gone(directory, blocker->holder, is_shared))
        return 0;
    return is_shared || (thread->tid != getpid() && process_may_be_forked(directory))
               ? BLOCKER_HOLDER_IS_UNSEEN
               : BLOCKER_HOLDER_IS_GONE;
}

/* A holder counts from its second read on, and with the time of the read before. That is long
 * enough ago for the holder's own polls to have passed it. */
static void holder_reread(int directory, const struct thread *thread, struct blocked_wait *wait,
                          struct wait_cause *cause)
{
    uint32_t absence = holder_absence(directory, thread, &cause->blocker);
    uint64_t from_ticks = recorder_now();
    struct blocker blocker = decode(wait);
    uint64_t to_ticks = recorder_now();
    bool is_same = blocker.holder != 0 && blocker.holder == cause->blocker.holder;
    if (blocker.kind == BLOCKER_FUTEX && cause->blocker.kind != BLOCKER_UNKNOWN)
        cause->blocker.holder = 0; /* it is between two holders */
    else
        cause->blocker = blocker;
    cause->blocker.flags &= ~(uint32_t)(BLOCKER_HOLDER_IS_GONE | BLOCKER_HOLDER_IS_UNSEEN);
    cause->blocker.flags |= is_same ? absence : 0;
    cause->held_from_ticks = is_same ? wait->read_from_ticks : 0;
    cause->held_to_ticks = is_same ? wait->read_to_ticks : 0;
    wait->read_from_ticks = from_ticks;
    wait->read_to_ticks = to_ticks;
}

static frame_t global_at(struct blocked_noter *noter, uint64_t address)
{
    struct image image;
    if (!image_copy_find(&noter->image, address, &image))
        return 0;
    uint32_t module = module_ids_find(&image);
    return module == FRAME_MODULE_NONE ? 0 : frame_make(module, address - image.map->l_addr);
}

static void path_copy(uint64_t address, char name[WAIT_NAME_BYTES])
{
    size_t length = kernel_copy(name, address, WAIT_NAME_BYTES);
    length = strnlen(name, length);
    if (length == WAIT_NAME_BYTES)
        memcpy(name + length - sizeof "...", "...", sizeof "...");
    else
        memset(name + length, 0, WAIT_NAME_BYTES - length);
}

static void object_name(struct blocked_noter *noter, const struct thread *thread,
                        struct wait_cause *cause)
{
    struct blocker *blocker = &cause->blocker;
    enum call_kind kind = blocker_call_kind(blocker->kind);
    cause->threshold_ticks = kind < CALL_KIND_COUNT ? call_rules.threshold_ticks[kind] : 0;
    /* Whoever turns these markers off expects no paths in the recording. */
    bool is_io = kind >= CALL_ACCEPT && kind <= CALL_CONNECT;
    bool wants_path = call_rules.threshold_ticks[is_io ? kind : CALL_READ] != 0;
    if (blocker->kind == BLOCKER_OPEN) {
        if (wants_path)
            path_copy(blocker->address, cause->name);
        blocker->address = 0;
    } else if (blocker->address != 0) {
        cause->global = global_at(noter, blocker->address);
    } else if (blocker->descriptor >= 0 && wants_path) {
        descriptor_link(thread->tid, blocker->descriptor, cause->name);
    }
}

static bool needs_search(const struct wait_cause *cause)
{
    return cause->blocker.kind == BLOCKER_FILE_LOCK || socket_inode(cause->name) != 0;
}

static void search(struct blocked_noter *noter, int directory, const struct thread *thread,
                   struct wait_cause *cause)
{
    uint64_t before_ns = clock_ns(CLOCK_THREAD_CPUTIME_ID);
    if (cause->blocker.kind == BLOCKER_FILE_LOCK)
        cause->blocker.holder = file_lock_holder(directory, thread->tid, cause->blocker.descriptor);
    else
        socket_find(directory, thread->tid, socket_inode(cause->name), cause->name);
    uint64_t cost_ns = clock_ns(CLOCK_THREAD_CPUTIME_ID) - before_ns;
    noter->next_search_ticks = recorder_now() + recorder_ticks_in(cost_ns * SEARCH_PARTS);
}

static void note_write(struct slot *slot, const struct wait_cause *cause)
{
    struct wait_note *note = &slot->note;
    atomic_store_explicit(&slot->has_note, true, memory_order_relaxed);
    atomic_fetch_add_explicit(&note->version, 1, memory_order_relaxed);
    /* Pairs with the fence before a reader's second look at the version. */
    atomic_thread_fence(memory_order_release);
    note->cause = *cause;
    /* Pairs with a reader's first look. */
    atomic_fetch_add_explicit(&note->version, 1, memory_order_release);
}

static uint64_t next_look_ticks(const struct blocked_wait *wait, const struct wait_cause *cause,
                                bool has_searched, uint64_t now_ticks)
{
    uint64_t waited_ticks = now_ticks - wait->blocked_ticks;
    enum blocker_kind kind = cause->blocker.kind;
    if (kind == BLOCKER_MUTEX || kind == BLOCKER_RWLOCK ||
        (kind == BLOCKER_FUTEX && !wait->call.is_raw) ||
        (kind == BLOCKER_JOIN && cause->held_to_ticks == 0))
        return now_ticks + MIN(waited_ticks / REREAD_PARTS, recorder_ticks_in(REREAD_MAX_NS));
    if (!has_searched && needs_search(cause))
        return wait->blocked_ticks + recorder_ticks_in(SEARCH_AFTER_NS);
    /* Each search for a file lock briefly holds up all others on the machine. */
    return kind == BLOCKER_FILE_LOCK ? now_ticks + waited_ticks : UINT64_MAX;
}

void blocked_begin(struct blocked_wait *wait, const struct look *look)
{
    /* A call with a timeout that was stopped and continued keeps its arguments, but not its number.
     */
    struct blocked_call call = look->call;
    if (look->place.state != SAMPLE_WAIT ||
        (call.number == SYS_restart_syscall &&
         memcmp(call.arguments, wait->call.arguments, sizeof call.arguments) == 0))
        call = wait->call;
    bool is_excluded = look->place.thread_id == 0;
    *wait = (struct blocked_wait){.call = call,
                                  .cpu_ns = look->cpu_ns,
                                  .blocked_ticks = look->ticks,
                                  .next_ticks = is_excluded ? UINT64_MAX : 0};
}

void blocked_note(struct blocked_noter *noter, int directory, const struct thread *thread,
                  struct blocked_wait *wait)
{
    uint64_t now_ticks = recorder_now();
    if (now_ticks < wait->next_ticks)
        return;
    uint64_t sequence = atomic_load_explicit(&thread->slot->wait.sequence, memory_order_relaxed);
    struct wait_cause cause = thread->slot->note.cause;
    if (cause.wait_sequence != sequence)
        cause =
            (struct wait_cause){.wait_sequence = sequence, .blocked_ticks = wait->blocked_ticks};
    bool searches = needs_search(&cause);
    if (searches && now_ticks < noter->next_search_ticks)
        return;
    if (searches) {
        search(noter, directory, thread, &cause);
    } else {
        uint32_t kind_before = cause.blocker.kind;
        holder_reread(directory, thread, wait, &cause);
        if (cause.blocker.kind != kind_before)
            object_name(noter, thread, &cause);
    }
    wait->next_ticks = next_look_ticks(wait, &cause, searches, now_ticks);
    /* If the thread has run, what was read may belong to something else. */
    if (clock_ns(thread_cpu_clock(thread, CPU_CLOCK_EXACT)) == wait->cpu_ns)
        note_write(thread->slot, &cause);
}
