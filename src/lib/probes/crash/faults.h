/* Decides which faults are crashes, and keeps those in the region. Safe in a signal handler.
 *
 * A fault that the program handles is recorded before its handler runs, since that may end the
 * process by a raw system call, and is taken back when the thread is seen to have moved on. Once
 * the program has recovered from a signal, such faults are routine, as in a JVM or a garbage
 * collector. They cost next to nothing, and are recorded only if the handler aborts or exits.
 */
#pragma once

#include "lib/core/thread.h"

#include <signal.h>

/* At every change of settings, and in a forked child. */
void faults_configure(bool is_wanted);

/* The signal is about to kill the process. Returns when that can no longer cut a record short. */
void fault_kill(const siginfo_t *info, const ucontext_t *context);

/* The program's handler is about to run below `cfa`. If this returns true, call the next after it.
 * `is_blind`: its abort will not be seen, so even a routine fault must be recorded now. */
bool fault_handler_begin(const siginfo_t *info, const ucontext_t *context, uintptr_t cfa,
                         bool is_blind);
/* `is_default`: the signal would now kill, so the handler may have given up and not recovered. */
void fault_handler_end(bool is_default);

/* See crash_thread_seen(). Returns true if the thread has just recovered. */
bool fault_thread_seen(struct live_thread *thread, uintptr_t sp);

/* The calling thread is about to exit or exec. If a handler does so, its fault was a crash. */
void faults_before_end(void);
