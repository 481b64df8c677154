/* Starts and stops the recorder, and follows the process through fork, exec and exit. */
#pragma once

#include "common/format/region.h"

/* Set by the static archive when a shared copy of the library does the recording. */
extern __attribute__((visibility("hidden"))) bool runtime_is_forwarded;

/* Applies settings text on top of those in force. On failure nothing changes, and tacho_error()
 * says why. */
bool runtime_apply(const char *text);

/* The same, but it never starts the recorder and leaves no notice. "" enacts the settings again. */
bool runtime_apply_quietly(const char *text);

/* For the service thread: applies and answers a request that waits in the mailbox. Returns false if
 * it has to come back for that. */
bool runtime_serve_mailbox(void);

/* The same for one of the program's threads, at a safe point and on Tacho's own stack. It never
 * waits for the lock. */
void runtime_serve_here(bool may_start_thread);

/* Whether the service thread is needed, and waits for a point at which it can be started. */
bool runtime_awaits_thread(void);

/* Whether a setting, or a call of the program's, cannot do without it. */
bool runtime_requires_thread(void);

/* Does the work under the profiler's lock, on Tacho's own stack. Only for a thread of the
 * program's, in a process that has a region. */
void runtime_under_lock(void (*work)(void));

/* Three such works. Tacho's threads stay away while any aside has begun and not ended. */
void runtime_start_thread_if_awaited(void);
void runtime_aside_begin(void);
void runtime_aside_end(void);

/* Around libc's fork, so that a child starts its thread after every atfork handler. Keep errno. */
void runtime_fork_begin(void);
void runtime_fork_end(bool is_child);

/* Sets what tacho_error() says. */
void runtime_fail(const char *format, ...) __attribute__((format(printf, 1, 2)));

/* Brings the region up to date and says how the process is about to end; ENDING_NONE takes that
 * back. Safe in a signal handler and after vfork. */
void runtime_announce_end(enum ending ending, int exit_status);

/* Called before every constructor, so that the time in those of other libraries is recorded. */
void runtime_start_early(int argc, char **argv, char **environment);
