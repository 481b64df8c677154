#include "lib/core/lock.h"

#include "lib/core/recorder.h"
#include "lib/core/sandbox.h"

#include <assert.h>
#include <errno.h>
#include <linux/futex.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

enum {
    UNLOCKED,
    LOCKED,
    CONTENDED
};

/* setuid() waits for every thread to handle this signal of glibc's, and holds a lock meanwhile that
 * pthread_create needs. */
enum {
    SIGNAL_SETXID = 33
};

/* A seccomp filter that traps a call kills the process if SIGSYS is blocked. */
static const uint64_t LOCK_MASK =
    ~(UINT64_C(1) << (SIGNAL_SETXID - 1) | UINT64_C(1) << (SIGSYS - 1));

/* A bit for each rank of which the thread holds a lock. */
static THREAD_LOCAL uint8_t held_ranks;

bool lock_is_any_held(void)
{
    return held_ranks != 0;
}

void futex_wait(_Atomic uint32_t *word, uint32_t expected, uint64_t timeout_ns)
{
    int saved_errno = errno;
    struct timespec timeout = {(time_t)(timeout_ns / 1000000000), (long)(timeout_ns % 1000000000)};
    syscall(SYS_futex, word, FUTEX_WAIT_PRIVATE, expected, timeout_ns != 0 ? &timeout : NULL);
    errno = saved_errno;
}

void futex_wake(_Atomic uint32_t *word, int waiters)
{
    syscall(SYS_futex, word, FUTEX_WAKE_PRIVATE, waiters);
}

/* Makes system call `number`. A sample that fell due while signals were held arrives as this
 * returns from the kernel, so profiles show all of that work under its name. In C it would have
 * that of whatever was inlined next. */
__attribute__((visibility("hidden"))) void tacho_overhead(long a, long b, long c, long d,
                                                          long number);

__asm__(".pushsection .text\n"
        ".balign 16\n"
        ".type tacho_overhead, %function\n"
        "tacho_overhead:\n"
        ".cfi_startproc\n"
#ifdef __x86_64__
        "mov %rcx, %r10\n"
        "mov %r8, %rax\n"
        "syscall\n"
#else
        "mov x8, x4\n"
        "svc 0\n"
#endif
        "ret\n"
        ".cfi_endproc\n"
        ".size tacho_overhead, . - tacho_overhead\n"
        ".popsection");

/* The system call, because wrappers and sanitizers intercept the libc function. */
static void signal_mask_set(uint64_t mask, uint64_t *before)
{
    const long words[6] = {SIG_SETMASK, (long)&mask, (long)before, sizeof mask};
    if (!sandbox_enter(SYS_rt_sigprocmask, words))
        return;
    tacho_overhead(words[0], words[1], words[2], words[3], SYS_rt_sigprocmask);
    sandbox_leave();
}

static THREAD_LOCAL bool are_signals_held;

/* No mask, since SIGKILL cannot be blocked. */
static const uint64_t HELD_ALREADY = UINT64_MAX;

uint64_t signals_hold(void)
{
    if (are_signals_held)
        return HELD_ALREADY;
    uint64_t mask = 0;
    signal_mask_set(LOCK_MASK, &mask);
    are_signals_held = true;
    return mask;
}

void signals_release(uint64_t mask)
{
    if (mask == HELD_ALREADY)
        return;
    are_signals_held = false;
    signal_mask_set(mask, NULL);
}

void lock_take(struct lock *lock, enum lock_rank rank)
{
    assert((held_ranks >> rank & 1) == 0 && "a lock of this rank is held already");
    assert(held_ranks >> rank == 0 && "the lock order is profiler, registry, thread");
    uint64_t mask = signals_hold();
    held_ranks |= 1U << rank;

    uint32_t state = UNLOCKED;
    if (!atomic_compare_exchange_strong(&lock->state, &state, LOCKED))
        while (atomic_exchange(&lock->state, CONTENDED) != UNLOCKED)
            futex_wait(&lock->state, CONTENDED, 0);
    lock->holder_mask = mask;
}

bool lock_try(struct lock *lock, enum lock_rank rank)
{
    assert(held_ranks == 0);
    uint32_t state = UNLOCKED;
    if (!atomic_compare_exchange_strong(&lock->state, &state, LOCKED))
        return false;
    lock->holder_mask = signals_hold();
    held_ranks |= 1U << rank;
    return true;
}

void lock_give(struct lock *lock, enum lock_rank rank)
{
    assert(held_ranks >> rank == 1 && "locks are given back in reverse order");
    uint64_t mask = lock->holder_mask;
    if (atomic_exchange(&lock->state, UNLOCKED) == CONTENDED)
        futex_wake(&lock->state, 1);

    held_ranks &= ~(1U << rank);
    signals_release(mask);
}
