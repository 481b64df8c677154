/* What the program's seccomp filters let Tacho do. Safe in a signal handler; keeps errno.
 *
 * A filter that the program installs is copied, and run here before each system call of Tacho's
 * own. One thread's filter counts for all threads. A filter that was inherited cannot be read, and
 * is taken to be systemd's @system-service without @privileged and @resources.
 *
 * Most code need not ask: lib/interpose/guards makes libc's plain system calls, and syscall(), fail
 * with EPERM in place of a call that is not allowed. Ask before starting what cannot fail halfway.
 */
#pragma once

#include <stdbool.h>
#include <sys/syscall.h>

#pragma GCC visibility push(hidden)

/* Looks for an inherited filter. Once, before anything else here. */
void sandbox_detect(void);

/* Whether the call is allowed whatever its arguments. */
bool sandbox_allows(long number);

/* Makes the call if it is allowed. Returns -errno on failure, and no sanitizer sees it. */
long sandbox_syscall(long number, const long arguments[static 6]);

#pragma GCC visibility pop
