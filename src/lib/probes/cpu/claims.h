/* Keeps the sampler on a signal that the program does not use, and shows the program the
 * dispositions that it set.
 *
 * The program claims a signal when it handles or ignores it, waits for it, blocks it by name, or is
 * sent it while it blocks everything. The sampler then moves to a spare one. Two senders cannot
 * share a signal, because the kernel drops one that is pending already.
 *
 * All of this is safe in a signal handler and after vfork, and keeps errno unless it fails.
 */
#pragma once

#include <signal.h>
#include <stdbool.h>

/* Deals with a signal that reached the sampler's handler and that no running clock sent. */
void claims_receive(int signal, siginfo_t *info, ucontext_t *context);

/* Applies the calling thread's mask again, as if the program had just set it. */
void claims_renew_mask(void);

/* For the wrappers. `real` is the next definition. */

/* Whether the program's sigaction() for this signal is to be claims_sigaction(). */
bool claims_takes_signal(int signal);
int claims_sigaction(__typeof__(&sigaction) real, int signal, const struct sigaction *action,
                     struct sigaction *before);

int claims_mask_change(__typeof__(&pthread_sigmask) real, int how, const sigset_t *set,
                       sigset_t *before);

/* signal_mask_conceal(), in a process that has several threads. */
void claims_mask_conceal(void);

/* The program is about to take these signals by sigwait() or signalfd(). Returns the one that a
 * descriptor must leave to the sampler, or 0. */
int claims_await(const sigset_t *set);
