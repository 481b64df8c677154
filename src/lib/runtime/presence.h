/* Has Tacho's threads come and go as the program starts and ends threads, forks, and changes its
 * rights. */
#pragma once

#include <stdbool.h>

/* In a forked child. */
void presence_reset(void);

/* The calling thread has left the registry, as it ends. */
void presence_thread_exited(void);

/* The calling thread has just created another. Keeps errno. */
void presence_thread_spawned(void);

/* Ends a service thread that is there only for threads that the program no longer has. */
void presence_shed_thread(void);

/* The kernel has just refused the program a thread or a process. Ends for good a service thread
 * that no setting needs, and returns whether there was one. Keeps errno. */
bool presence_yield_slot(void);

/* Ends Tacho's threads until presence_step_back(), or returns false if there are none. They come
 * back with the credentials of the thread that calls that. Both keep errno. */
bool presence_step_aside(void);
void presence_step_back(void);

/* The calling thread has changed its own rights. Tacho's threads start anew with those. Keeps
 * errno. */
void presence_follow_rights(void);
