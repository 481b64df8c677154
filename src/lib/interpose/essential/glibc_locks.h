/* Looks at the words of glibc's locks, which are ABI. */
#pragma once

#include "lib/interpose/essential/awaited.h"

#include <linux/futex.h>
#include <pthread.h>

#define PEEK(word) __atomic_load_n(&(word), __ATOMIC_RELAXED)

enum {
    MUTEX_CONTENDED = 2,
    MUTEX_SHARED = 128,
};

/* Bits of a rwlock's __readers, with the count of readers above them, and one of its futexes. */
enum {
    RWLOCK_WRITE_PHASE = 1,
    RWLOCK_WRITE_LOCKED = 2,
    RWLOCK_READER_SHIFT = 3,
    RWLOCK_FUTEX_USED = 2,
};

/* Robust and priority-inheriting mutexes use the kernel's bit. */
static inline bool mutex_may_have_waiters(const void *mutex)
{
    int word = PEEK(((const pthread_mutex_t *)mutex)->__data.__lock);
    return word == MUTEX_CONTENDED || (word & FUTEX_WAITERS);
}

/* False for the inner unlock of a recursive mutex. */
static inline bool mutex_is_released(const void *mutex)
{
    return PEEK(((const pthread_mutex_t *)mutex)->__data.__count) <= 1;
}

/* glibc marks every robust mutex so. */
static inline bool mutex_is_shared(const void *mutex)
{
    return PEEK(((const pthread_mutex_t *)mutex)->__data.__kind) & MUTEX_SHARED;
}

/* NOLINTBEGIN(bugprone-macro-parentheses): a type. */

/* Defines a wrapper of one argument that jumps to the real function unless `has_waiters`, which.
 * knows it as `object`. The rest are members of its struct wake. */
#define WRAP_WAKE(which, name, type, has_waiters, ...)                                        \
    REAL(name)                                                                                \
    static __attribute__((noinline)) int waking_##name(type *object)                          \
    {                                                                                         \
        struct wake wake = WAKE_OF(which, name, object, __VA_ARGS__);                         \
        return (has_waiters) ? WAKING(wake, real_##name()(object)) : real_##name()(object);   \
    }                                                                                         \
    WRAPPER int name(type *object)                                                            \
    {                                                                                         \
        __auto_type next = found_##name();                                                    \
        return LIKELY(next != NULL && !(has_waiters)) ? next(object) : waking_##name(object); \
    }

/* NOLINTEND(bugprone-macro-parentheses) */
