/* Tells waits for an interpreter's global lock from those for other conditions, and rations their
 * stacks. All of this is safe in a signal handler. */
#pragma once

#include "lib/probes/timed_call.h"

#include <tacho/stacks.h>

/* Reads the interpreter, so it is for long waits only. */
bool gil_find(uintptr_t condition, bool *is_held);

/* Whether gil_find() last found the lock that has this condition or mutex. It reads nothing. */
bool gil_is_known(uintptr_t address);

/* Whether a wait or a hold lasted several turns. */
bool gil_is_stall(uint64_t since_ticks, uint64_t now_ticks);

/* For a marker of a wait or a hold that ended at `now_ticks`. The interpreter stands still while
 * its stack is taken, and under contention every wait is long, so the process has a rate. */
tacho_stack_mode gil_stack_ration(uint64_t since_ticks, uint64_t now_ticks);
