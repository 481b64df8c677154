/* The lock on the pointer that the program keeps for each thread.
 *
 * The program's code runs under it, so it is not one of lib/core/lock.h: it blocks no signal, and
 * Tacho never takes it for work of its own. It comes before all of those, which the holder may
 * take. A thread holds at most one, so two cannot wait for each other, and a cycle through one of
 * the program's locks ends when the wait for this one runs out.
 */
#pragma once

#include "lib/core/thread.h"

#include <tacho/threads.h>

/* Takes over the caller's pin of the thread. The lock is held if the result is TACHO_UPDATE_DONE.
 */
tacho_update_result thread_data_lock(struct live_thread *thread);

/* Gives back the one that the calling thread holds, if any. */
void thread_data_unlock(void);
