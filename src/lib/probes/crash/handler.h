/* The handler of the signals that mean a crash, and the dispositions that the program believes they
 * have.
 *
 * The kernel calls Tacho, on an alternate stack. If the program has a handler, that runs next, with
 * the stack and mask that the kernel would have given it. If not, the fault is recorded and the
 * signal is sent again, to arrive with the registers of the fault and with nothing to catch it.
 */
#pragma once

#include <signal.h>
#include <stdbool.h>
#include <stdint.h>

/* Installs the handler when it is first wanted. It stays, and then only passes signals on. */
void crash_handler_configure(bool is_wanted);

/* The thread, which need not be the calling one, has this stack pointer; 0 if it has ended. If it
 * is no longer in the handler of its fault, it has recovered. */
struct live_thread;
void crash_thread_seen(struct live_thread *thread, uintptr_t sp);

/* Whether the program's sigaction() for this signal is to be crash_sigaction(). */
bool crash_takes_signal(int signal);

/* Both are safe in a signal handler and after vfork. `flags` are those that signal() implies. */
int crash_sigaction(int signal, const struct sigaction *action, struct sigaction *before);

/* Gives the kernel the program's own dispositions. Returns false if it had them. */
bool crash_handler_remove(void);
