/* The signals for which the kernel calls the sampler's handler, and the dispositions that the
 * program believes they have. Safe in a signal handler.
 */
#pragma once

#include "lib/core/recorder.h"

#include <signal.h>

#pragma GCC visibility push(hidden)

/* The kernel never sends the first. The others are real-time signals, below those that valgrind and
 * qemu keep. */
static const int SPARE_SIGNALS[] = {SIGSTKFLT, 59, 58};

struct disposition {
    _Atomic sighandler_t handler;
    _Atomic int flags;
    _Atomic uint64_t mask;
};

struct holds {
    _Atomic uint64_t held;
    _Atomic uint64_t claimed; /* by a wait or a mask; a handler shows in the kernel */
    struct disposition dispositions[NSIG];
};

extern struct holds holds;

/* Set while hold_sigaction() passes through the wrappers. */
extern THREAD_LOCAL volatile bool hold_is_own_call;
int hold_sigaction(int signal, const struct sigaction *action, struct sigaction *before);

/* Installs the handler, unless the program uses the signal. */
bool hold_take(int signal, bool may_be_ignored);

/* These do so for the first that is free, and return it, or 0. */
int hold_spare(uint64_t avoided);
int hold_choose(int preferred);

/* The sampler is never to start on these. */
void hold_forbid(uint64_t signals);

void hold_keep_disposition(int signal, const struct sigaction *action);

/* Whether the kernel still calls the sampler's handler. */
bool hold_is_intact(int signal);

/* For a signal whose handler has been replaced. */
void hold_forget(int signal);

/* Leaves the signal as the program set it, and discards it wherever it is pending. If a clock may
 * still send it, it is left ignored. */
void hold_release(int signal);
void hold_release_all(void);

/* Whether the signal is harmless, and as the program set it, in an image that exec starts. */
bool hold_can_outlive_exec(int signal);

#pragma GCC visibility pop
