/* Runs a function on a short-lived thread that has an empty descriptor table of its own, while the
 * caller waits. Safe in a signal handler; keeps errno, and is no cancellation point.
 *
 * In the program's table, closing a file would drop the program's fcntl() locks on it, and opening
 * one would take a number that the program may count on, or find none left.
 */
#pragma once

#include <stdbool.h>

/* False under valgrind, and where a seccomp filter might not allow it. */
bool errand_is_allowed(void);

/* One errand runs at a time. It shares the caller's thread-local variables, and must keep to raw
 * system calls. False if `function` was not called. */
bool errand_run(void (*function)(void *argument), void *argument);

/* Whether the kernel may list an errand's thread among this process's. */
bool errand_is_running(void);
