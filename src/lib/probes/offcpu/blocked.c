/* Finds what a blocked thread waits for: a lock and its holder, a file or a socket. Runs on the
 * service thread. */
#include "lib/probes/offcpu/blocked.h"

#include "common/format/scheduling.h"
#include "common/format/wait.h"
#include "common/proc/descriptors.h"
#include "common/proc/ids.h"
#include "lib/core/interpreted.h"
#include "lib/core/procfs.h"
#include "lib/core/unwind/module_ids.h"
#include "lib/probes/descriptor_name.h"
#include "lib/probes/gil.h"
#include "lib/probes/timed_call.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>
#include <sys/syscall.h>
#include <sys/types.h>
#include <unistd.h>

enum {
    /* A lock changes hands while a thread waits, so it is read again after a part of the wait. */
    REREAD_PARTS = 4,
    REREAD_MAX_NS = 200000000,

    CHAIN_MAX_THREADS = 16,
    DOUBTS_MAX = 4, /* after a stop, the threads of a cycle do not all return at once */

    SEARCH_AFTER_NS = 100000000,
    SEARCH_PARTS = 500, /* searches get one part in this many of a CPU */

    STATUS_BYTES = 4096,
    STAT_FLAGS_FIELD = 7,    /* after the name */
    FORKED_WITHOUT_EXEC = 64 /* the kernel's PF_FORKNOEXEC */
};

static bool memory_copy(void *state, uint64_t address, void *out, size_t size_bytes)
{
    (void)state;
    return kernel_copy(out, address, size_bytes) == size_bytes;
}

static struct blocker decode(const struct blocked_call *call)
{
    return blocker_decode(call, &(struct memory_reader){.read = memory_copy});
}

static bool task_is_gone(int directory, uint32_t tid, bool is_anywhere)
{
    char path[32];
    char line[128];
    if (is_anywhere && proc_is_outer())
        return syscall(SYS_kill, tid, 0) < 0 && errno == ESRCH;
    (void)snprintf(path, sizeof path, "%s%d/stat", is_anywhere ? "../../" : "",
                   proc_thread_shown(directory, (pid_t)tid));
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
static uint32_t holder_absence(int directory, const struct live_thread *thread,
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

/* A holder is trusted once it has been read twice, and is stamped with the earlier read's time.
 * The holder has itself been polled since then. */
static void holder_reread(int directory, const struct live_thread *thread,
                          struct blocked_wait *wait, struct wait_cause *cause)
{
    uint32_t absence = holder_absence(directory, thread, &cause->blocker);
    uint64_t from_ticks = recorder_now();
    struct blocker blocker = decode(&wait->call);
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

/* 0 unless the thread lives in this process. The kernel derives the clock's id from the thread's.
 */
static uint64_t task_cpu_ns(uint32_t tid)
{
    return clock_ns((clockid_t)(~tid << 3 | 4 | CPU_CLOCK_EXACT));
}

static bool is_endless(const struct blocker *blocker, uint32_t waiter)
{
    return (blocker->kind == BLOCKER_MUTEX || blocker->kind == BLOCKER_RWLOCK ||
            blocker->kind == BLOCKER_JOIN) &&
           blocker->holder != 0 && !(blocker->flags & BLOCKER_HAS_TIMEOUT) &&
           !(blocker->holder == waiter && blocker->flags & BLOCKER_IS_HANDED_OVER);
}

struct link {
    uint32_t tid;
    uint32_t holder;
    uint64_t cpu_ns;
    struct blocked_call call;
};

/* Whether all edges of the wait-for cycle held at one moment. */
static bool chain_stands(const struct link *chain, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        if (decode(&chain[i].call).holder != chain[i].holder)
            return false;
    }
    for (size_t i = 0; i < count; i++) {
        if (task_cpu_ns(chain[i].tid) != chain[i].cpu_ns)
            return false;
    }
    return true;
}

static bool leads_to_cycle(int directory, uint32_t tid)
{
    struct link chain[CHAIN_MAX_THREADS];
    for (size_t count = 0; count < CHAIN_MAX_THREADS;) {
        uint64_t cpu_ns = task_cpu_ns(tid);
        struct task_block block = {0};
        if (cpu_ns == 0 || !task_read_block(directory, (pid_t)tid, &block))
            return false;
        struct blocker blocker = decode(&block.blocked);
        if (!is_endless(&blocker, tid))
            return false;
        chain[count++] = (struct link){tid, blocker.holder, cpu_ns, block.blocked};
        tid = blocker.holder;
        for (size_t i = 0; i < count; i++) {
            if (chain[i].tid == tid)
                return chain_stands(chain, count);
        }
    }
    return false;
}

static bool is_at_earlier(const struct blocked_wait *wait)
{
    return wait->earlier.holder != 0 && wait->earlier.sp == wait->sp &&
           wait->earlier.futex == wait->call.arguments[0];
}

/* A loop that got the lock and came back for it looks just like a call that a signal interrupted.
 * So it is one wait only if the holder cannot have let go: it has not run, or is deadlocked.
 * Returns false while that is in doubt. */
static bool wait_resume(int directory, const struct live_thread *thread, struct blocked_wait *wait)
{
    struct held_wait *earlier = &wait->earlier;
    if (!is_at_earlier(wait) || earlier->blocked_ticks == wait->blocked_ticks)
        return true;
    struct blocker blocker = decode(&wait->call);
    if (!is_endless(&blocker, thread->tid) || blocker.holder != earlier->holder)
        return true;
    uint64_t cpu_ns = task_cpu_ns(blocker.holder);
    bool is_still =
        cpu_ns == earlier->holder_cpu_ns && (cpu_ns != 0 || !(blocker.flags & BLOCKER_IS_SHARED));
    if (blocker.kind != BLOCKER_JOIN && !is_still && !leads_to_cycle(directory, thread->tid))
        return ++earlier->doubts >= DOUBTS_MAX;
    wait->blocked_ticks = earlier->blocked_ticks;
    wait->read_from_ticks = earlier->read_from_ticks;
    wait->read_to_ticks = earlier->read_to_ticks;
    return true;
}

static struct held_wait held_wait_of(const struct blocked_wait *wait, uint32_t holder)
{
    return (struct held_wait){.futex = wait->call.arguments[0],
                              .sp = wait->sp,
                              .holder = holder,
                              .holder_cpu_ns = task_cpu_ns(holder),
                              .blocked_ticks = wait->blocked_ticks,
                              .read_from_ticks = wait->read_from_ticks,
                              .read_to_ticks = wait->read_to_ticks};
}

static frame_t global_at(struct blocked_shared *shared, uint64_t address)
{
    struct elf_image image;
    if (!image_copy_find(&shared->image, address, &image))
        return 0;
    uint32_t module = module_ids_find(&image);
    return module == FRAME_MODULE_NONE ? 0 : frame_make(module, address - image.bias);
}

static void object_name(struct blocked_shared *shared, const struct live_thread *thread,
                        struct wait_cause *cause)
{
    struct blocker *blocker = &cause->blocker;
    enum call_kind kind = blocker_call_kind(blocker->kind);
    cause->threshold_ticks = kind < CALL_KIND_COUNT ? call_rules.threshold_ticks[kind] : 0;
    bool wants_path = call_wants_path(blocker->kind);
    if (blocker->kind == BLOCKER_OPEN) {
        if (wants_path)
            path_copy(blocker->address, cause->name, sizeof cause->name);
        blocker->address = 0;
    } else if (blocker->address != 0) {
        cause->global = global_at(shared, blocker->address);
    } else if (blocker->descriptor >= 0 && wants_path) {
        descriptor_link(getpid(), thread->tid, blocker->descriptor, cause->name);
    }
}

static bool needs_search(const struct wait_cause *cause)
{
    return cause->blocker.kind == BLOCKER_FILE_LOCK || socket_inode(cause->name) != 0;
}

static void search(struct blocked_shared *shared, int directory, const struct live_thread *thread,
                   struct wait_cause *cause)
{
    uint64_t before_ns = clock_ns(CLOCK_THREAD_CPUTIME_ID);
    if (cause->blocker.kind == BLOCKER_FILE_LOCK)
        cause->blocker.holder =
            file_lock_holder(directory, getpid(), thread->tid, cause->blocker.descriptor);
    else
        socket_find(directory, thread->tid, socket_inode(cause->name), cause->name);
    uint64_t cost_ns = clock_ns(CLOCK_THREAD_CPUTIME_ID) - before_ns;
    shared->next_search_ticks = recorder_now() + recorder_ticks_in(cost_ns * SEARCH_PARTS);
}

static void note_write(struct slot *slot, const struct wait_cause *cause)
{
    struct wait_note *note = &slot->note;
    atomic_fetch_or_explicit(&slot->parts, SLOT_HAS_NOTE, memory_order_relaxed);
    atomic_fetch_add_explicit(&note->version, 1, memory_order_relaxed);
    /* Pairs with the fence before a reader's seqlock re-read of the version. */
    atomic_thread_fence(memory_order_release);
    note->cause = *cause;
    /* Pairs with a reader's first load. */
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

void blocked_name_call(struct observation *observation)
{
    bool is_held;
    if (observation->place.state == SAMPLE_WAIT && observation->call.number == SYS_futex &&
        observation->place.thread_id != 0 && gil_find(observation->call.arguments[0], &is_held))
        strncpy(observation->place.call, WAIT_CALL_GIL, sizeof observation->place.call);
}

static uint64_t holder_sleeps(int directory, uint32_t holder)
{
    char status[STATUS_BYTES];
    return holder != 0 &&
                   procfs_read_task(directory, (pid_t)holder, "status", status, sizeof status)
               ? gil_holder_sleeps(status)
               : 0;
}

static void gil_note(int directory, const struct live_thread *thread, struct blocked_wait *wait)
{
    struct wait_cause cause = {
        .wait_sequence = atomic_load_explicit(&thread->slot->wait.sequence, memory_order_relaxed),
        .threshold_ticks = call_rules.threshold_ticks[CALL_GIL]};
    uint64_t from_ticks = recorder_now();
    if (!gil_wait_decode(interpreted_current(), &interpreted_reader, &wait->call, thread->tid,
                         &cause.blocker))
        return;
    uint64_t to_ticks = recorder_now();
    uint32_t holder = cause.blocker.holder;
    gil_round_follow(&wait->round,
                     (struct gil_round){wait->sp, holder, holder_sleeps(directory, holder),
                                        from_ticks, .read_to = to_ticks});
    cause.blocked_ticks = MIN(wait->round.since, wait->blocked_ticks);
    cause.held_from_ticks = wait->round.held_from;
    cause.held_to_ticks = wait->round.held_to;
    wait->next_ticks = to_ticks + MIN((to_ticks - cause.blocked_ticks) / REREAD_PARTS,
                                      recorder_ticks_in(REREAD_MAX_NS));
    note_write(thread->slot, &cause);
}

bool blocked_begin(struct blocked_wait *wait, const struct observation *observation)
{
    /* A call with a timeout that was stopped and continued keeps its arguments, but not its number.
     */
    struct blocked_call call = observation->call;
    if (observation->place.state != SAMPLE_WAIT ||
        (call.number == SYS_restart_syscall &&
         memcmp(call.arguments, wait->call.arguments, sizeof call.arguments) == 0))
        call = wait->call;
    bool is_excluded = observation->place.thread_id == 0;
    /* Signals that come faster than polls leave no wait that outlasts one. */
    bool is_repeated = call.arguments[0] == wait->call.arguments[0] && observation->sp == wait->sp;
    *wait = (struct blocked_wait){.call = call,
                                  .sp = observation->sp,
                                  .earlier = wait->earlier,
                                  .is_for_gil = strcmp(observation->place.call, WAIT_CALL_GIL) == 0,
                                  .round = wait->round,
                                  .cpu_ns = observation->cpu_ns,
                                  .blocked_ticks = observation->ticks,
                                  .next_ticks = is_excluded ? UINT64_MAX : 0};
    bool is_untimed_futex = call.number == SYS_futex && call.arguments[3] == 0 && !call.is_raw;
    return observation->place.state == SAMPLE_WAIT &&
           (wait->is_for_gil || (is_untimed_futex && (is_repeated || is_at_earlier(wait))));
}

void blocked_note(struct blocked_shared *shared, int directory, const struct live_thread *thread,
                  struct blocked_wait *wait)
{
    uint64_t now_ticks = recorder_now();
    if (now_ticks < wait->next_ticks)
        return;
    if (wait->is_for_gil) {
        gil_note(directory, thread, wait);
        return;
    }
    uint64_t sequence = atomic_load_explicit(&thread->slot->wait.sequence, memory_order_relaxed);
    struct wait_cause cause = thread->slot->note.cause;
    bool is_settled = wait_resume(directory, thread, wait);
    if (cause.wait_sequence != sequence && cause.blocked_ticks != wait->blocked_ticks)
        cause = (struct wait_cause){0};
    cause.wait_sequence = sequence;
    cause.blocked_ticks = wait->blocked_ticks;
    bool searches = needs_search(&cause);
    if (searches && now_ticks < shared->next_search_ticks)
        return;
    if (searches) {
        search(shared, directory, thread, &cause);
    } else {
        uint32_t kind_before = cause.blocker.kind;
        holder_reread(directory, thread, wait, &cause);
        if (cause.blocker.kind != kind_before)
            object_name(shared, thread, &cause);
    }
    wait->next_ticks = next_look_ticks(wait, &cause, searches, now_ticks);
    struct held_wait held = is_settled && is_endless(&cause.blocker, thread->tid)
                                ? held_wait_of(wait, cause.blocker.holder)
                                : wait->earlier;
    /* If the thread has run, what was read may belong to something else. */
    if (clock_ns(thread_cpu_clock(thread, CPU_CLOCK_EXACT)) != wait->cpu_ns)
        return;
    wait->earlier = held;
    note_write(thread->slot, &cause);
}
