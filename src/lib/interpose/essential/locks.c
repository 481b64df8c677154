/* Times the locks that are taken when a thread asks for them, and sees who releases them.
 *
 * A wrapper only looks at glibc's lock word, which is ABI, and jumps to the real function if the
 * lock is free. Trying the lock first would cost an atomic operation in a single-threaded program,
 * and is not the same as locking for every kind of mutex.
 */
#include "lib/interpose/essential/timed.h"

#include "lib/interpose/essential/glibc_locks.h"

#include <semaphore.h>
#include <threads.h>
#include <unistd.h>

static inline pid_t mutex_holder(const void *mutex)
{
    return PEEK(((const pthread_mutex_t *)mutex)->__data.__owner);
}

/* In a forked child this can be the id of the parent, whose holds of a shared mutex then go
 * untimed. */
static THREAD_LOCAL pid_t own_tid;

static inline bool mutex_is_free(const void *mutex)
{
    return LIKELY(PEEK(((const pthread_mutex_t *)mutex)->__data.__lock) == 0) ||
           (own_tid != 0 && mutex_holder(mutex) == own_tid);
}

/* For a mutex that is not free. Lets the holder of a recursive one pass quickly the next time. */
static inline pid_t mutex_learn_holder(const void *mutex)
{
    if (own_tid == 0)
        own_tid = gettid();
    return mutex_holder(mutex);
}

static inline bool rwlock_is_readable(const pthread_rwlock_t *lock)
{
    return (PEEK(lock->__data.__readers) & RWLOCK_WRITE_LOCKED) == 0;
}

static inline bool rwlock_is_writable(const pthread_rwlock_t *lock)
{
    return PEEK(lock->__data.__readers) <= RWLOCK_WRITE_PHASE;
}

/* Readers are not known. */
static inline pid_t rwlock_holder(const pthread_rwlock_t *lock)
{
    return PEEK(lock->__data.__cur_writer);
}

/* The words of a sem_t, on a little-endian processor. */
enum {
    SEMAPHORE_VALUE = 0,
    SEMAPHORE_WAITERS = 1,
    SEMAPHORE_SHARING = 2
};

/* Not by sem_getvalue(), which to ThreadSanitizer orders the caller after every post. */
static inline bool semaphore_is_free(sem_t *semaphore)
{
    return PEEK(((int *)semaphore)[SEMAPHORE_VALUE]) > 0;
}

static inline pid_t nobody(const void *object)
{
    (void)object;
    return 0;
}

/* The last rwlock that this thread got while a writer had it or waited for it. */
static THREAD_LOCAL struct {
    const void *lock;
    uint64_t ticks;
} late_hold;

static inline int taken(enum call_kind kind, const void *lock, int result)
{
    if (kind == CALL_RWLOCK && call_threshold(kind) != 0) {
        late_hold.lock = lock;
        late_hold.ticks = call_now();
    }
    return result;
}

/* NOLINTBEGIN(bugprone-macro-parentheses): parameters and arguments bring their own. */

/* Both ways out of the wrapper are jumps, so that it needs no frame. */
#define WRAP_LOCK(which, name, is_free, holder_of, parameters, arguments)                          \
    REAL(name)                                                                                     \
    static __attribute__((noinline)) int contended_##name parameters                               \
    {                                                                                              \
        if (found_##name() == NULL && is_free(lock))                                               \
            return real_##name() arguments;                                                        \
        RETURN_AWAITED(which, WAIT_CALL_##name, taken(which, lock, real_##name() arguments), lock, \
                       holder_of(lock), 0);                                                        \
    }                                                                                              \
    WRAPPER int name parameters                                                                    \
    {                                                                                              \
        __auto_type next = found_##name();                                                         \
        return LIKELY(next != NULL && is_free(lock)) ? next arguments                              \
                                                     : contended_##name arguments;                 \
    }

#define WRAP_LOCKS(which, type, plain, timed, clocked, is_free, holder_of)                 \
    WRAP_LOCK(which, plain, is_free, holder_of, (type * lock), (lock))                     \
    WRAP_LOCK(which, timed, is_free, holder_of, (type * lock, const struct timespec *end), \
              (lock, end))                                                                 \
    WRAP_LOCK(which, clocked, is_free, holder_of,                                          \
              (type * lock, clockid_t clock, const struct timespec *end), (lock, clock, end))

/* NOLINTEND(bugprone-macro-parentheses) */

WRAP_LOCKS(CALL_MUTEX, pthread_mutex_t, pthread_mutex_lock, pthread_mutex_timedlock,
           pthread_mutex_clocklock, mutex_is_free, mutex_learn_holder)
WRAP_LOCKS(CALL_RWLOCK, pthread_rwlock_t, pthread_rwlock_rdlock, pthread_rwlock_timedrdlock,
           pthread_rwlock_clockrdlock, rwlock_is_readable, rwlock_holder)
WRAP_LOCKS(CALL_RWLOCK, pthread_rwlock_t, pthread_rwlock_wrlock, pthread_rwlock_timedwrlock,
           pthread_rwlock_clockwrlock, rwlock_is_writable, rwlock_holder)
WRAP_LOCK(CALL_MUTEX, mtx_lock, mutex_is_free, mutex_learn_holder, (mtx_t * lock), (lock))
WRAP_LOCK(CALL_MUTEX, mtx_timedlock, mutex_is_free, mutex_learn_holder,
          (mtx_t * lock, const struct timespec *end), (lock, end))

WRAP_LOCKS(CALL_SEMAPHORE, sem_t, sem_wait, sem_timedwait, sem_clockwait, semaphore_is_free, nobody)

#define WRAP_UNLOCK(name, type)                                                                    \
    WRAP_WAKE(WAKE_MUTEX, name, type, mutex_may_have_waiters(object) && mutex_is_released(object), \
              .is_shared = mutex_is_shared(object))

WRAP_UNLOCK(pthread_mutex_unlock, pthread_mutex_t)
WRAP_UNLOCK(mtx_unlock, mtx_t)

static inline bool rwlock_is_written(const pthread_rwlock_t *lock)
{
    return PEEK(lock->__data.__readers) & RWLOCK_WRITE_PHASE;
}

/* In a write phase, these are waiting. */
static inline unsigned rwlock_readers(const pthread_rwlock_t *lock)
{
    return PEEK(lock->__data.__readers) >> RWLOCK_READER_SHIFT;
}

static inline bool rwlock_has_waiters(const pthread_rwlock_t *lock)
{
    if (!rwlock_is_written(lock))
        return !rwlock_is_readable(lock);
    return rwlock_readers(lock) > 0 || (PEEK(lock->__data.__writers_futex) & RWLOCK_FUTEX_USED);
}

WRAP_WAKE(WAKE_RWLOCK, pthread_rwlock_unlock, pthread_rwlock_t, rwlock_has_waiters(object),
          .is_shared = PEEK(object->__data.__shared) != 0, .is_reader = !rwlock_is_written(object),
          .is_last_reader = rwlock_readers(object) == 1,
          .held_ticks = !rwlock_is_written(object) && late_hold.lock == object ? late_hold.ticks
                                                                               : 0)

WRAP_WAKE(WAKE_SEMAPHORE, sem_post, sem_t, PEEK(((int *)object)[SEMAPHORE_WAITERS]) != 0,
          .is_shared = PEEK(((int *)object)[SEMAPHORE_SHARING]) != 0)
