/* Keeps the signals of faults deliverable in a thread that blocks every signal, as the workers of
 * many servers do. The kernel would kill it without calling any handler. The program is shown the
 * mask that it set. Safe in a signal handler.
 */
#pragma once

#include <signal.h>
#include <stdbool.h>

void signal_mask_enable(void);

/* pthread_sigmask(), as the program is to see it. `real` is the next one. */
int signal_mask_change(__typeof__(&pthread_sigmask) real, int how, const sigset_t *set,
                       sigset_t *before);

/* Gives the calling thread the mask that the program set, for a thread or image that is about to
 * inherit it. Returns whether that changed it. */
bool signal_mask_reveal(void);

/* Undoes that, and does the same for a new thread. */
void signal_mask_conceal(void);

/* Whether the interrupted code believes that it has the signal blocked. */
bool signal_mask_hides(const ucontext_t *context, int signal);
