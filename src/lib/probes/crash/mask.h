/* Keeps the sampler's signal, and those of faults, deliverable in a thread that blocks every
 * signal, as the workers of many servers do. A fault would kill it without calling any handler. The
 * program is shown the mask that it set. Safe in a signal handler.
 */
#pragma once

#include <signal.h>
#include <stdbool.h>
#include <stdint.h>

/* Whether the mask stands for "every signal". Little but sigfillset() names this one. */
static inline __attribute__((always_inline)) bool mask_is_blanket(uint64_t mask)
{
    return (mask >> (SIGPWR - 1) & 1) != 0;
}

/* Keeps the signals of faults open from now on. */
void signal_mask_enable(void);

/* Ends that. The calling thread gets the mask that it set; others when they next set one. */
void signal_mask_disable(void);

/* Sets which others are. A thread follows when it next sets its mask. */
void signal_mask_keep_open(uint64_t signals);

/* pthread_sigmask(), as the program is to see it. `real` is the next one. */
int signal_mask_change(__typeof__(&pthread_sigmask) real, int how, const sigset_t *set,
                       sigset_t *before);

/* Gives the calling thread the mask that the program set, for a thread or image that is about to
 * inherit it. Returns whether that changed it. */
bool signal_mask_reveal(void);

/* Undoes that, and does the same for a new thread. Returns whether the thread blocks everything. */
bool signal_mask_conceal(void);

/* The same from a handler, where it takes effect as the handler returns. */
void signal_mask_conceal_on_return(ucontext_t *context);

/* Whether the interrupted code believes that it has the signal blocked, and has not. */
bool signal_mask_hides(const ucontext_t *context, int signal);

/* For such a signal that was sent: blocks it after all, and leaves it pending. */
void signal_mask_defer(int signal, siginfo_t *info, ucontext_t *context);

/* Sends a signal that the calling thread has taken to where it was first sent. */
void signal_send_again(int signal, siginfo_t *info);
