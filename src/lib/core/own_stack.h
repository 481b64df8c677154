/* Runs Tacho's slow paths on a stack of its own, since the caller's may be a fiber's or a signal
 * handler's with little room left. Safe in a signal handler and after vfork.
 *
 * The program's code never runs there: a handler that did could jump away, switch fibers, or show
 * the stack pointer to a garbage collector. So signals are blocked meanwhile, as under a lock.
 */
#pragma once

#include <stdbool.h>

#pragma GCC visibility push(hidden)

enum {
    OWN_STACK_BYTES = 64 << 10
};

/* Calls `function`, for about 150 bytes of the caller's stack and two system calls. Calls nest for
 * free. It keeps errno and the signal mask, and nothing in it is a cancellation point.
 * unwind_from_here() starts at the caller of the outermost call. */
void own_stack_call(void (*function)(void *argument), void *argument);

/* In a forked child: frees the stacks that other threads were on. */
void own_stacks_reset(void);

#pragma GCC visibility pop
