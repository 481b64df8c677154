/* Knows the process's threads, gives them their slots and takes them back.
 *
 * A thread joins when it first records or registers, when the preload library sees it start, or
 * when the service thread finds it. Threads that join before there is a region get their slots with
 * it. An entry and its slot are reused only after the kernel says that the thread is gone, so it
 * can record until its last instruction, and only while nobody has it pinned.
 *
 * The lock is held only for joining, leaving and Tacho's own short visits, never for recording.
 * Fork wipes the registry, lock and all.
 */
#pragma once

#include "lib/core/thread.h"

/* Gives threads slots in the new region: at the first start, and again in a forked child. The first
 * call is not for a signal handler. */
bool registry_adopt_region(void);

/* Whether this process has a region of its own. False in a fresh child. */
bool registry_is_current(void);

/* Whether the region is this process's own, which it is not in a child of vfork. */
bool registry_owns_region(void);

/* thread_current() for a thread that has just been created. */
struct live_thread *registry_attach(struct thread_origin origin);

/* The calling thread's entry, which need not have a slot. NULL if there is no room. */
struct live_thread *registry_self(void);

/* The main thread's id, or 0 if there is no room. */
uint64_t registry_main_id(void);

/* An id for a thread or a fiber. A forked child counts on, because it inherits the fibers. */
uint64_t registry_new_id(void);

/* Adds a thread of this process that has not called Tacho, unless it is known. */
void registry_add_found(pid_t tid, const char *name);

/* A slot that belongs to no thread, for records about others. NULL if there is no room. */
struct slot *registry_spare_slot(void);

typedef void registry_visitor(struct live_thread *thread, void *state);

/* Calls `visit`, with the lock held, for each thread that has a slot and has not ended. The lock is
 * let go every few threads. Returns how many there were. */
size_t registry_visit(registry_visitor *visit, void *state);

/* Calls `visit`, with the lock held, for the calling thread if it has a slot and has not ended. */
void registry_visit_self(registry_visitor *visit, void *state);

/* Returns whether the kernel's thread is known, and if so calls `visit`, which may be NULL, with
 * the lock held. */
bool registry_visit_tid(pid_t tid, registry_visitor *visit, void *state);

/* For a visitor that has found its thread to be gone. */
void registry_retire(struct live_thread *thread);

/* Pins the next thread from `*position`, which starts at 0, that has not ended and has this id, or
 * any id if it is 0. Returns NULL after the last. Takes no lock. */
struct live_thread *registry_pin_next(uint32_t *position, uint64_t id);

/* The same for one id. NULL for 0. */
struct live_thread *registry_pin(uint64_t id);

/* Calls `work` with the lock held, so that no thread joins or leaves; not if there is no registry.
 */
void registry_hold_still(void (*work)(void *state), void *state);

/* Notes for the child what other threads have changed in the calling thread's entry. */
void registry_prepare_fork(void);

/* The number of threads that have not ended, without taking the lock. */
size_t registry_live_count(void);

/* The thread at this address if it is one of the registry's, else NULL. */
struct live_thread *registry_check_pointer(void *pointer);
