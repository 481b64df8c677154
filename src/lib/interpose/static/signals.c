/* Shows a program that links the archive its own dispositions and alternate stacks, as
 * lib/interpose/essential/signals.c does for the shared library. The definitions are weak, so a
 * program's own win.
 */
#include "lib/core/exports.h"
#include "lib/core/signal_stack.h"
#include "lib/interpose/signal_call.h"
#include "lib/probes/cpu/claims.h"
#include "lib/probes/cpu/handler.h"
#include "lib/probes/cpu/onstack.h"
#include "lib/probes/crash/handler.h"
#include "lib/runtime/runtime.h"

#include <stddef.h>

#define WRAPPER __attribute__((weak, visibility("default"), no_sanitize("address", "thread")))

/* libc's own, under names that a fully static program has too. */
extern int libc_sigaction(int, const struct sigaction *, struct sigaction *) __asm__("__sigaction");
extern sighandler_t libc_signal(int, sighandler_t) __asm__("ssignal");

static __typeof__(&sigaction) next_sigaction = libc_sigaction;
static __typeof__(&signal) next_signal = libc_signal;
static __typeof__(&sigaltstack) next_sigaltstack = signal_stack_exchange;

/* The next may be a sanitizer's, or that of a shared copy which does the recording. */
__attribute__((constructor(101))) static void next_find(void)
{
    next_sigaction = export_find_next(next_find, "sigaction") ?: (void *)next_sigaction;
    next_signal = export_find_next(next_find, "signal") ?: (void *)next_signal;
    next_sigaltstack = export_find_next(next_find, "sigaltstack") ?: (void *)next_sigaltstack;
}

__attribute__((no_sanitize("address", "thread"))) static int
action_change(int number, const struct sigaction *action, struct sigaction *before)
{
    if (claims_takes_signal(number))
        return claims_sigaction(next_sigaction, number, action, before);
    return crash_takes_signal(number) ? crash_sigaction(number, action, before)
                                      : onstack_sigaction(next_sigaction, number, action, before);
}

WRAPPER int sigaction(int number, const struct sigaction *action, struct sigaction *before)
{
    if (action != NULL && action->sa_flags & SA_ONSTACK && !handler_is_samplers(action))
        signal_stacks_enlarge();
    return action_change(number, action, before);
}

WRAPPER sighandler_t signal(int number, sighandler_t handler)
{
    return claims_takes_signal(number) || crash_takes_signal(number)
               ? signal_by_action(action_change, number, handler, SA_RESTART)
               : next_signal(number, handler);
}

WRAPPER int sigaltstack(const stack_t *wanted, stack_t *before)
{
    return (runtime_is_forwarded ? next_sigaltstack : onstack_sigaltstack)(wanted, before);
}
