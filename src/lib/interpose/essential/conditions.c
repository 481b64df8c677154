/* Times waits for a condition, a barrier or a thread's end, and sees who ends them. */
#include "lib/interpose/essential/timed.h"

#include "lib/interpose/essential/glibc_locks.h"

#include <threads.h>

/* Bits of a condition's __wrefs, with the count of waiters above them. */
enum {
    CONDITION_SHARED = 1,
    CONDITION_WAITER_SHIFT = 3,
};

/* A library that was linked without symbol versions gets the versions of the wrappers, but glibc's
 * oldest of the rest. These two keep its conditions to one layout. */
REAL(pthread_cond_init)
REAL(pthread_cond_destroy)

WRAPPER int pthread_cond_init(pthread_cond_t *condition, const pthread_condattr_t *attributes)
{
    return real_pthread_cond_init()(condition, attributes);
}

WRAPPER int pthread_cond_destroy(pthread_cond_t *condition)
{
    return real_pthread_cond_destroy()(condition);
}

/* glibc 2.41 moved __wrefs, and some distributions have moved it in older versions. It is the one
 * word that is set in a new, shared condition. */
static __attribute__((noinline, cold)) int references_find(void)
{
    union {
        pthread_cond_t condition;
        unsigned words[sizeof(pthread_cond_t) / sizeof(unsigned)];
    } probe = {0};
    pthread_condattr_t attributes;
    pthread_condattr_init(&attributes);
    pthread_condattr_setpshared(&attributes, PTHREAD_PROCESS_SHARED);
    real_pthread_cond_init()(&probe.condition, &attributes);
    int index = sizeof probe.words / sizeof *probe.words - 1;
    while (index > 1 && probe.words[index] != CONDITION_SHARED)
        index--;
    return index;
}

static _Atomic int references_index;

__attribute__((constructor)) static void conditions_start(void)
{
    atomic_store_explicit(&references_index, references_find(), memory_order_relaxed);
}

/* 0 before the constructor has run. */
static inline unsigned condition_references(const void *condition)
{
    int index = atomic_load_explicit(&references_index, memory_order_relaxed);
    return index != 0 ? PEEK(((const unsigned *)condition)[index]) : 0;
}

#define WRAP_SIGNAL(name, type, is_broadcast)                                                     \
    WRAP_WAKE(WAKE_CONDITION, name, type, condition_references(object) >> CONDITION_WAITER_SHIFT, \
              .is_shared = condition_references(object) & CONDITION_SHARED,                       \
              .wakes_all = (is_broadcast))

WRAP_SIGNAL(pthread_cond_signal, pthread_cond_t, false)
WRAP_SIGNAL(pthread_cond_broadcast, pthread_cond_t, true)
WRAP_SIGNAL(cnd_signal, cnd_t, false)
WRAP_SIGNAL(cnd_broadcast, cnd_t, true)

/* A wait releases its mutex. That is recorded first, since the wait may never return. */
static __attribute__((noinline)) void mutex_leave(const void *mutex, const char *name,
                                                  uintptr_t caller_sp)
{
    struct wake wake = {.kind = WAKE_MUTEX,
                        .is_shared = mutex_is_shared(mutex),
                        .call = name,
                        .caller_sp = caller_sp,
                        .object = (uintptr_t)mutex};
    if (tacho_runtime_hooks_.wake_prepare(&wake))
        tacho_runtime_hooks_.wake_record(&wake);
}

/* NOLINTBEGIN(bugprone-macro-parentheses): parameters and arguments bring their own. */
#define WRAP_CONDITION(name, parameters, arguments)                                             \
    REAL(name)                                                                                  \
    WRAPPER int name parameters                                                                 \
    {                                                                                           \
        if (mutex_may_have_waiters(mutex))                                                      \
            mutex_leave(mutex, #name, (uintptr_t)__builtin_dwarf_cfa());                        \
        RETURN_AWAITED(CALL_CONDITION, WAIT_CALL_##name, real_##name() arguments, condition, 0, \
                       mutex);                                                                  \
    }
/* NOLINTEND(bugprone-macro-parentheses) */

WRAP_CONDITION(pthread_cond_wait, (pthread_cond_t * condition, pthread_mutex_t *mutex),
               (condition, mutex))
WRAP_CONDITION(pthread_cond_timedwait,
               (pthread_cond_t * condition, pthread_mutex_t *mutex, const struct timespec *end),
               (condition, mutex, end))
WRAP_CONDITION(pthread_cond_clockwait,
               (pthread_cond_t * condition, pthread_mutex_t *mutex, clockid_t clock,
                const struct timespec *end),
               (condition, mutex, clock, end))
WRAP_CONDITION(cnd_wait, (cnd_t * condition, mtx_t *mutex), (condition, mutex))
WRAP_CONDITION(cnd_timedwait, (cnd_t * condition, mtx_t *mutex, const struct timespec *end),
               (condition, mutex, end))

REAL(pthread_barrier_wait)

enum {
    BARRIER_SHARED_WORD = 3
};

/* glibc makes the last thread to arrive the serial one. */
static inline int barrier_pass(pthread_barrier_t *barrier, struct wake *wake)
{
    bool is_due = tacho_runtime_hooks_.wake_prepare(wake);
    int result = real_pthread_barrier_wait()(barrier);
    if (is_due && result == PTHREAD_BARRIER_SERIAL_THREAD)
        tacho_runtime_hooks_.wake_record(wake);
    return result;
}

WRAPPER int pthread_barrier_wait(pthread_barrier_t *barrier)
{
    struct wake wake = WAKE_OF(WAKE_CONDITION, pthread_barrier_wait, barrier, .wakes_all = true,
                               .is_shared = PEEK(((int *)barrier)[BARRIER_SHARED_WORD]) != 0);
    RETURN_AWAITED(CALL_CONDITION, WAIT_CALL_pthread_barrier_wait, barrier_pass(barrier, &wake),
                   barrier, 0, 0);
}

WRAP_TIMED(CALL_JOIN, int, pthread_join, (pthread_t thread, void **value), (thread, value),
           thread_id_of(thread))
WRAP_TIMED(CALL_JOIN, int, pthread_timedjoin_np,
           (pthread_t thread, void **value, const struct timespec *end), (thread, value, end),
           thread_id_of(thread))
WRAP_TIMED(CALL_JOIN, int, pthread_clockjoin_np,
           (pthread_t thread, void **value, clockid_t clock, const struct timespec *end),
           (thread, value, clock, end), thread_id_of(thread))
WRAP_TIMED(CALL_JOIN, int, thrd_join, (thrd_t thread, int *value), (thread, value),
           thread_id_of(thread))
