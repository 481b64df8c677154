/* The layouts are those of 64-bit glibc. They are spelt out, since the process that is read need
 * not have the C library that this was built with. */
#include "common/format/blocker.h"

#include <fcntl.h>
#include <linux/futex.h>
#include <poll.h>
#include <sys/syscall.h>
#include <sys/wait.h>

enum {
    TID_LIMIT = 1 << 22, /* the kernel's PID_MAX_LIMIT */
    LOCK_PI2 = 13,       /* FUTEX_LOCK_PI2, which older headers lack */

    MUTEX_CONTENDED = 2,
    MUTEX_TYPE_MASK = 3,
    MUTEX_RECURSIVE = 1,
    MUTEX_ROBUST = 16,
    MUTEX_SHARED = 128,
    MUTEX_ELISION_MASK = 256 | 512,

    RWLOCK_WRITE_PHASE = 1,
    RWLOCK_WRITE_LOCKED = 2,
    RWLOCK_READERS_WAIT = 4,
    RWLOCK_READER_SHIFT = 3,
    RWLOCK_FUTEX_USED = 2,
    RWLOCK_PREFERS_WRITERS = 2,

    CONDITION_WAITER_SHIFT = 3,
    SEMAPHORE_SHARED = 128,
};

struct glibc_mutex {
    uint32_t lock, count, owner, users, kind, spins;
    uint64_t robust_list[2];
};

struct glibc_rwlock {
    uint32_t readers, writers, phase_futex, writers_futex;
    uint64_t padding;
    uint32_t writer, is_shared;
    uint64_t more_padding[2];
    uint32_t preference;
};

struct glibc_semaphore {
    uint32_t value, waiters, sharing;
};

struct futex_call {
    const struct memory_reader *memory;
    uint64_t address;
    uint32_t command;
    uint32_t expected;
    bool is_shared;
    bool has_timeout;
};

static bool futex_read(const struct futex_call *futex, uint64_t address, void *out, size_t bytes)
{
    return address % 8 == 0 && futex->memory->read(futex->memory->state, address, out, bytes);
}

/* Whether the value could be a thread id or a count of threads. */
static bool is_thread_number(uint64_t number)
{
    return number > 0 && number <= TID_LIMIT;
}

static bool decode_mutex(const struct futex_call *futex, struct blocker *blocker)
{
    struct glibc_mutex mutex;
    if ((futex->expected != MUTEX_CONTENDED && !(futex->expected & FUTEX_WAITERS)) ||
        !futex_read(futex, futex->address, &mutex, sizeof mutex) ||
        mutex.kind & ~(MUTEX_TYPE_MASK | MUTEX_ROBUST | MUTEX_SHARED | MUTEX_ELISION_MASK))
        return false;
    if (mutex.kind & MUTEX_ROBUST) {
        if (!(futex->expected & FUTEX_WAITERS) || !futex->is_shared)
            return false;
        blocker->flags |= BLOCKER_IS_ROBUST;
        blocker->holder = mutex.lock & FUTEX_TID_MASK;
        return true;
    }
    if (futex->expected != MUTEX_CONTENDED || mutex.lock > MUTEX_CONTENDED ||
        !is_thread_number(mutex.owner) || !is_thread_number(mutex.users) ||
        (mutex.count != 0 && (mutex.kind & MUTEX_TYPE_MASK) != MUTEX_RECURSIVE) ||
        mutex.robust_list[0] != 0 || mutex.robust_list[1] != 0 ||
        futex->is_shared != ((mutex.kind & MUTEX_SHARED) != 0))
        return false;
    blocker->holder = mutex.owner;
    return true;
}

/* A rwlock has three futexes. This tries the one at `offset`. */
static bool decode_rwlock_at(const struct futex_call *futex, size_t offset, struct blocker *blocker)
{
    struct glibc_rwlock lock;
    if (!futex_read(futex, futex->address - offset, &lock, sizeof lock) || lock.padding != 0 ||
        lock.more_padding[1] != 0 || lock.phase_futex > 3 || lock.writers_futex > 3 ||
        !(lock.readers & RWLOCK_WRITE_LOCKED) || lock.writers_futex == 0 ||
        lock.is_shared != futex->is_shared || lock.preference > RWLOCK_PREFERS_WRITERS ||
        (offset == 0 && lock.preference != RWLOCK_PREFERS_WRITERS))
        return false;
    bool is_written = lock.readers & RWLOCK_WRITE_PHASE;
    if (is_written ? !is_thread_number(lock.writer)
                   : lock.writer != 0 || !is_thread_number(lock.readers >> RWLOCK_READER_SHIFT))
        return false;
    blocker->address = futex->address - offset;
    blocker->holder = lock.writer;
    blocker->flags |= is_written ? 0 : BLOCKER_HAS_READERS;
    return true;
}

static bool decode_rwlock(const struct futex_call *futex, struct blocker *blocker)
{
    if ((futex->expected | 1) == (RWLOCK_FUTEX_USED | 1))
        return decode_rwlock_at(futex, offsetof(struct glibc_rwlock, phase_futex), blocker) ||
               decode_rwlock_at(futex, offsetof(struct glibc_rwlock, writers_futex), blocker);
    return futex->expected & RWLOCK_READERS_WAIT && decode_rwlock_at(futex, 0, blocker);
}

bool glibc_thread_is_plausible(const struct glibc_thread *thread)
{
    return thread->robust_futex_offset == -(int64_t)offsetof(struct glibc_mutex, robust_list[1]);
}

static bool decode_join(const struct futex_call *futex, struct blocker *blocker)
{
    struct glibc_thread thread;
    if (!futex->is_shared || !is_thread_number(futex->expected) ||
        !futex_read(futex, futex->address, &thread, sizeof thread) ||
        !glibc_thread_is_plausible(&thread))
        return false;
    blocker->address = 0;
    blocker->flags = (blocker->flags & ~BLOCKER_IS_SHARED) | BLOCKER_IS_ROBUST;
    blocker->holder = futex->expected;
    return true;
}

/* A condition starts with two 64-bit positions in its queue, and ends with its count of waiters and
 * a futex for each of two groups. Before glibc 2.41 it also counts each group's sleepers. */
static bool decode_condition_as(const struct futex_call *futex, bool counts_sleepers,
                                struct blocker *blocker)
{
    struct {
        uint64_t next_position, group_start;
        uint32_t words[6];
    } condition;
    size_t word_count = counts_sleepers ? 6 : 4;
    size_t size_bytes = 2 * sizeof(uint64_t) + word_count * sizeof(uint32_t);
    uint64_t address = futex->address - futex->address % 8 - size_bytes;
    if (!futex_read(futex, address, &condition, size_bytes))
        return false;
    uint32_t references = condition.words[word_count - 1];
    uint32_t waiters = references >> CONDITION_WAITER_SHIFT;
    uint32_t sleepers = condition.words[futex->address % 8 / 4] >> 1;
    uint64_t queued =
        (condition.next_position >> 1) - (condition.group_start >> (counts_sleepers ? 1 : 0));
    if (!is_thread_number(waiters) || (references & 1) != futex->is_shared || queued == 0 ||
        queued > UINT32_MAX ||
        (counts_sleepers ? futex->expected != 0 || sleepers == 0 || sleepers > waiters
                         : (uint32_t)condition.group_start - futex->expected > queued + TID_LIMIT))
        return false;
    blocker->address = address;
    return true;
}

static bool is_semaphore(const struct futex_call *futex)
{
    struct glibc_semaphore semaphore;
    return futex->expected == 0 &&
           futex_read(futex, futex->address, &semaphore, sizeof semaphore) &&
           is_thread_number(semaphore.waiters) &&
           semaphore.sharing == (futex->is_shared ? SEMAPHORE_SHARED : 0);
}

/* The stricter tests come first. */
static enum blocker_kind decode_glibc_wait(const struct futex_call *futex, struct blocker *blocker)
{
    bool is_plain = futex->command == FUTEX_WAIT;
    if ((is_plain || futex->has_timeout || futex->is_shared) && decode_mutex(futex, blocker))
        return BLOCKER_MUTEX;
    if (is_plain)
        return BLOCKER_FUTEX;
    if (decode_join(futex, blocker))
        return BLOCKER_JOIN;
    if (decode_rwlock(futex, blocker))
        return BLOCKER_RWLOCK;
    if (decode_condition_as(futex, true, blocker))
        return BLOCKER_CONDITION;
    if (is_semaphore(futex))
        return BLOCKER_SEMAPHORE;
    return decode_condition_as(futex, false, blocker) ? BLOCKER_CONDITION : BLOCKER_FUTEX;
}

static struct blocker decode_futex(const struct blocked_call *call,
                                   const struct memory_reader *memory)
{
    const struct futex_call futex = {
        .memory = memory,
        .address = call->arguments[0],
        .command = (uint32_t)call->arguments[1] & (uint32_t)FUTEX_CMD_MASK,
        .expected = (uint32_t)call->arguments[2],
        .is_shared = !(call->arguments[1] & FUTEX_PRIVATE_FLAG),
        .has_timeout = call->arguments[3] != 0,
    };
    struct blocker blocker = {
        .kind = BLOCKER_FUTEX,
        .flags = (futex.has_timeout ? BLOCKER_HAS_TIMEOUT : 0) |
                 (futex.is_shared ? BLOCKER_IS_SHARED : 0),
        .address = futex.address,
        .descriptor = -1,
    };
    uint32_t word;
    if (futex.command == FUTEX_LOCK_PI || futex.command == LOCK_PI2) {
        /* The kernel defines this futex word's layout, so it does not matter who made the call. */
        blocker.kind = BLOCKER_MUTEX;
        blocker.flags |= BLOCKER_IS_ROBUST | BLOCKER_IS_HANDED_OVER;
        if (memory->read(memory->state, futex.address, &word, sizeof word))
            blocker.holder = word & FUTEX_TID_MASK;
    } else if (!call->is_raw &&
               (futex.command == FUTEX_WAIT || futex.command == FUTEX_WAIT_BITSET)) {
        blocker.kind = decode_glibc_wait(&futex, &blocker);
    }
    return blocker;
}

static struct blocker on_descriptor(enum blocker_kind kind, uint64_t descriptor)
{
    return (struct blocker){.kind = kind, .descriptor = (int32_t)descriptor};
}

static struct blocker on_nothing(enum blocker_kind kind)
{
    return (struct blocker){.kind = kind, .descriptor = -1};
}

static struct blocker on_path(uint64_t address)
{
    return (struct blocker){.kind = BLOCKER_OPEN, .address = address, .descriptor = -1};
}

static struct blocker on_child(int32_t pid)
{
    return (struct blocker){
        .kind = BLOCKER_CHILD, .descriptor = -1, .holder = pid > 0 ? (uint32_t)pid : 0};
}

/* A poll of one descriptor is how libraries read and write with a timeout. */
static struct blocker decode_poll(const uint64_t *arguments, const struct memory_reader *memory)
{
    struct pollfd only;
    if ((uint32_t)arguments[1] == 1 &&
        memory->read(memory->state, arguments[0], &only, sizeof only) && only.fd >= 0)
        return on_descriptor(BLOCKER_POLL, (uint64_t)only.fd);
    return on_nothing((uint32_t)arguments[1] == 0 ? BLOCKER_SLEEP : BLOCKER_POLL);
}

struct blocker blocker_decode(const struct blocked_call *call, const struct memory_reader *memory)
{
    const uint64_t *arguments = call->arguments;
    switch (call->number) {
    case SYS_futex:
        return decode_futex(call, memory);
    case SYS_read:
    case SYS_readv:
    case SYS_pread64:
    case SYS_preadv:
    case SYS_preadv2:
    case SYS_recvfrom:
    case SYS_recvmsg:
    case SYS_recvmmsg:
        return on_descriptor(BLOCKER_READ, arguments[0]);
    case SYS_write:
    case SYS_writev:
    case SYS_pwrite64:
    case SYS_pwritev:
    case SYS_pwritev2:
    case SYS_sendto:
    case SYS_sendmsg:
    case SYS_sendmmsg:
    case SYS_sendfile:
        return on_descriptor(BLOCKER_WRITE, arguments[0]);
    case SYS_fsync:
    case SYS_fdatasync:
    case SYS_sync_file_range:
        return on_descriptor(BLOCKER_SYNC, arguments[0]);
    case SYS_connect:
        return on_descriptor(BLOCKER_CONNECT, arguments[0]);
    case SYS_accept:
    case SYS_accept4:
        return on_descriptor(BLOCKER_ACCEPT, arguments[0]);
    case SYS_openat:
    case SYS_openat2:
        return on_path(arguments[1]);
    case SYS_flock:
        return on_descriptor(BLOCKER_FILE_LOCK, arguments[0]);
    case SYS_fcntl:
        return (int)arguments[1] == F_SETLKW || (int)arguments[1] == F_OFD_SETLKW
                   ? on_descriptor(BLOCKER_FILE_LOCK, arguments[0])
                   : on_nothing(BLOCKER_UNKNOWN);
    case SYS_wait4:
        return on_child((int32_t)arguments[0]);
    case SYS_waitid:
        return on_child((idtype_t)arguments[0] == P_PID ? (int32_t)arguments[1] : 0);
    case SYS_nanosleep:
    case SYS_clock_nanosleep:
        return on_nothing(BLOCKER_SLEEP);
#ifdef SYS_open /* newer processors have only their successors */
    case SYS_open:
        return on_path(arguments[0]);
    case SYS_pause:
        return on_nothing(BLOCKER_SIGNAL);
    case SYS_poll:
#endif
    case SYS_ppoll:
        return decode_poll(arguments, memory);
#ifdef SYS_open
    case SYS_select:
#endif
    case SYS_pselect6:
        return on_nothing((int)arguments[0] == 0 ? BLOCKER_SLEEP : BLOCKER_POLL);
#ifdef SYS_open
    case SYS_epoll_wait:
#endif
    case SYS_epoll_pwait:
    case SYS_epoll_pwait2:
        return on_nothing(BLOCKER_POLL);
    case SYS_rt_sigsuspend:
    case SYS_rt_sigtimedwait:
        return on_nothing(BLOCKER_SIGNAL);
    default:
        return on_nothing(BLOCKER_UNKNOWN);
    }
}

#define ROW_OF(kind, name, call_kind) {name, call_kind},

static const struct {
    const char *name;
    enum call_kind call_kind;
} KINDS[] = {BLOCKER_KINDS(ROW_OF)};

const char *blocker_kind_name(enum blocker_kind kind)
{
    return KINDS[kind].name;
}

enum call_kind blocker_call_kind(enum blocker_kind kind)
{
    return KINDS[kind].call_kind;
}
