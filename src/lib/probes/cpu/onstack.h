/* Keeps samples out of the program's handlers that run on a small alternate stack, where the kernel
 * would put a second signal frame below theirs. Their masks get the sampler's signal, which the
 * program is not shown. Safe in a signal handler.
 */
#pragma once

#include <signal.h>

/* sigaction() and sigaltstack(), as the program is to see them. `real` is the next one. */
int onstack_sigaction(__typeof__(&sigaction) real, int signal, const struct sigaction *action,
                      struct sigaction *before);
int onstack_sigaltstack(const stack_t *wanted, stack_t *before);
