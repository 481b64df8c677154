/* Times sleeps and waits for a condition. */
#include "lib/interpose/preload/timed.h"

#include <pthread.h>
#include <threads.h>
#include <unistd.h>

WRAP_TIMED(CALL_SLEEP, unsigned, sleep, (unsigned seconds), (seconds), 0)
WRAP_TIMED(CALL_SLEEP, int, usleep, (useconds_t microseconds), (microseconds), 0)
WRAP_TIMED(CALL_SLEEP, int, nanosleep, (const struct timespec *length, struct timespec *left),
           (length, left), 0)
WRAP_TIMED(CALL_SLEEP, int, thrd_sleep, (const struct timespec *length, struct timespec *left),
           (length, left), 0)
WRAP_TIMED(CALL_SLEEP, int, clock_nanosleep,
           (clockid_t clock, int flags, const struct timespec *length, struct timespec *left),
           (clock, flags, length, left), 0)

WRAP_TIMED(CALL_CONDITION, int, pthread_cond_wait,
           (pthread_cond_t * condition, pthread_mutex_t *mutex), (condition, mutex), condition)
WRAP_TIMED(CALL_CONDITION, int, pthread_cond_timedwait,
           (pthread_cond_t * condition, pthread_mutex_t *mutex, const struct timespec *end),
           (condition, mutex, end), condition)
WRAP_TIMED(CALL_CONDITION, int, pthread_cond_clockwait,
           (pthread_cond_t * condition, pthread_mutex_t *mutex, clockid_t clock,
            const struct timespec *end),
           (condition, mutex, clock, end), condition)
WRAP_TIMED(CALL_CONDITION, int, cnd_wait, (cnd_t * condition, mtx_t *mutex), (condition, mutex),
           condition)
WRAP_TIMED(CALL_CONDITION, int, cnd_timedwait,
           (cnd_t * condition, mtx_t *mutex, const struct timespec *end), (condition, mutex, end),
           condition)
