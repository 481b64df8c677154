/* Gives threads their slots and takes them back.
 *
 * A thread joins when it first records, when the preload library sees it start, or when the service
 * thread finds it. Its slot is reused only after the kernel says that it is gone, so it can record
 * until its last instruction.
 *
 * The lock is held only for joining, leaving and short visits, never for recording. The runtime's
 * lock comes before it. Fork wipes the registry, lock and all.
 */
#pragma once

#include "recorder/thread.h"

/* Makes an empty registry for the region: at the first start, and again in a forked child. Not for
 * two threads at once. The first call is not for a signal handler. */
bool registry_create(void);

/* Whether this process has a registry, and so a region, of its own. False in a fresh child. */
bool registry_is_current(void);

/* thread_current() for a thread that has just been created by the one with this id. */
struct thread *registry_attach(uint64_t parent_id);

/* Adds a thread of this process that has not called in, unless it is known. */
void registry_add_found(pid_t tid, const char *name);
bool registry_knows(pid_t tid);

/* Calls `visit`, with the lock held, for each thread that has not ended. The lock is let go every
 * few threads. Returns how many there were. */
size_t registry_visit(void (*visit)(struct thread *thread, void *state), void *state);

/* Calls `visit`, with the lock held, for the calling thread if it has a slot and has not ended. */
void registry_visit_self(void (*visit)(struct thread *thread, void *state), void *state);

/* For a visitor that has found its thread to be gone. */
void registry_retire(struct thread *thread);

/* Takes the calling thread's name from the kernel. For a visitor. */
void registry_refresh_own_name(struct thread *thread);

/* The number of threads that have not ended, without taking the lock. */
size_t registry_live_count(void);

/* The thread at this address if it is one of the registry's, else NULL. */
struct thread *registry_check_pointer(void *pointer);

/* Whether the kernel still has a thread of this process with this id. */
bool thread_exists(pid_t tid);
