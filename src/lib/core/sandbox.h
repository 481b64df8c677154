/* What the program's seccomp filters let Tacho do. Safe in a signal handler; keeps errno.
 *
 * A filter that the program installs is copied, and run here before each system call of Tacho's
 * own. One thread's filter counts for all threads. A filter that was inherited cannot be read, and
 * is taken to be systemd's @system-service without @privileged and @resources.
 *
 * Most code need not ask: lib/interpose/guards makes libc's plain system calls, and syscall(), fail
 * with EPERM in place of a call that is not allowed. Ask before starting what cannot fail halfway.
 *
 * A new filter is first announced, which changes the answers to questions, so that what would not
 * survive it can be stopped. Calls are held to it only once it is enforced.
 */
#pragma once

#include <linux/filter.h>
#include <stdbool.h>
#include <sys/syscall.h>
#include <sys/types.h>

#pragma GCC visibility push(hidden)

enum sandbox_need {
    NEED_RECORDING, /* locks, the clock, and telling threads apart */
    NEED_SAMPLING,
    NEED_CRASH_HANDLER,
    NEED_THREAD,
    NEED_EVERYTHING,
    NEED_NEXT_IMAGE, /* Tacho after an exec, which cannot see the filters */
};

/* Looks for an inherited filter, before anything else here. Only the first call does anything. */
void sandbox_detect(void);

/* Whether the program has been seen to install a filter. */
bool sandbox_has_filter(void);

/* Whether it has installed one since sandbox_note_start() that no wrapper saw, as after dlopen.
 * Such a filter may kill the program for a call that it never makes itself. */
bool sandbox_has_unseen_filter(void);
void sandbox_note_start(void);

/* Whether the call is allowed whatever its arguments. */
bool sandbox_allows(long number);

bool sandbox_meets(enum sandbox_need need);

/* Makes the call if it is allowed. Returns -errno on failure, and no sanitizer sees it. */
long sandbox_syscall(long number, const long arguments[static 6]);

/* Brackets a call that libc makes. If this returns false, make neither the call nor the next. */
bool sandbox_enter(long number, const long arguments[static 6]);
void sandbox_leave(void);

/* For a clock that the vDSO reads, by the processor's counter or else by the system call. */
bool sandbox_allows_clock(clockid_t clock);

struct sandbox_filter;

/* Copies the program, or returns NULL if the same is installed already. A child of vfork passes its
 * PID as `borrower`, so that the filter does not bind its parent; others pass 0. */
struct sandbox_filter *sandbox_announce(const struct sock_filter *code, size_t length,
                                        pid_t borrower);

/* `binds_others`: waits for calls that other threads have begun under the old rules. */
void sandbox_enforce(struct sandbox_filter *filter, bool binds_others);

/* Says whether the kernel took it. */
void sandbox_settle(struct sandbox_filter *filter, bool is_installed);

/* Reading the processor's counter is about to raise SIGSEGV in some thread. */
void sandbox_forbid_counter(void);

#pragma GCC visibility pop
