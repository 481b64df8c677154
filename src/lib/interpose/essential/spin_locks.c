/* Times long spins for a spin lock, and sees who ends them. A spin is no wait for the off-CPU
 * profile. */
#include "lib/interpose/essential/timed.h"

#include "lib/core/valgrind.h"
#include "lib/interpose/essential/glibc_locks.h"

enum {
#ifdef __x86_64__
    SPIN_FREE = 1,
#else
    SPIN_FREE = 0,
#endif
    SHORT_SPIN_LOOKS = 256, /* a few microseconds */
};

/* The lock's word does not tell of waiters. Only long spins write this, so it stays in the cache of
 * every thread that unlocks. */
static _Alignas(64) _Atomic int long_spins;

static inline void spin_pause(void)
{
#ifdef __x86_64__
    __builtin_ia32_pause();
#else
    __asm__ volatile("isb");
#endif
}

REAL(pthread_spin_lock)
REAL(pthread_spin_trylock) /* a sanitizer that precedes the wrapper must not see a second call */

/* NULL at first, and under valgrind, where a look at the lock's word would count as a race. */
static __typeof__(&pthread_spin_lock) _Atomic quick_lock;

static __attribute__((noinline)) int spin(pthread_spinlock_t *lock)
{
    if (call_threshold(CALL_SPIN) == 0)
        return real_pthread_spin_lock()(lock);
    for (int i = 0; i < SHORT_SPIN_LOOKS; i++, spin_pause()) {
        if (PEEK(*lock) == SPIN_FREE && real_pthread_spin_trylock()(lock) == 0)
            return 0;
    }
    struct timed_call timed;
    timed_init(&timed, CALL_SPIN, WAIT_CALL_pthread_spin_lock, (uintptr_t)lock);
    timed.has_marker = true;
    timed.start_ticks = call_now();
    atomic_fetch_add_explicit(&long_spins, 1, memory_order_relaxed);
    timed.result = AWAITED(timed, 0, real_pthread_spin_lock()(lock));
    atomic_fetch_sub_explicit(&long_spins, 1, memory_order_relaxed);
    call_end(&timed);
    return (int)timed.result;
}

static __attribute__((noinline)) int spin_first(pthread_spinlock_t *lock)
{
    __auto_type next = real_pthread_spin_lock();
    if (LOAD(quick_lock) == NULL) {
        if (valgrind_is_running())
            return next(lock);
        STORE(quick_lock, next);
    }
    return PEEK(*lock) == SPIN_FREE ? next(lock) : spin(lock);
}

WRAPPER int pthread_spin_lock(pthread_spinlock_t *lock)
{
    __auto_type next = LOAD(quick_lock);
    return LIKELY(next != NULL && PEEK(*lock) == SPIN_FREE) ? next(lock) : spin_first(lock);
}

WRAP_WAKE(WAKE_SPIN, pthread_spin_unlock, pthread_spinlock_t,
          atomic_load_explicit(&long_spins, memory_order_relaxed) != 0, .is_shared = false)
