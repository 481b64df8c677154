/* Times sleeps. */
#include "lib/interpose/essential/timed.h"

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
