#include "lib/probes/cpu/onstack.h"

#include "lib/core/recorder.h"
#include "lib/core/signal_stack.h"
#include "lib/probes/cpu/handler.h"
#include "lib/probes/cpu/sampler.h"

static _Atomic bool has_small_stack;
static _Atomic uint64_t onstack_signals; /* have a handler with SA_ONSTACK */
static _Atomic uint8_t added_signals[NSIG];

UNCHECKED int onstack_sigaction(__typeof__(&sigaction) real, int signal,
                                const struct sigaction *action, struct sigaction *before)
{
    if (signal <= 0 || signal >= NSIG)
        return real(signal, action, before);
    bool is_onstack = action != NULL && action->sa_flags & SA_ONSTACK &&
                      action->sa_handler != SIG_DFL && action->sa_handler != SIG_IGN;
    int added = is_onstack && has_small_stack ? sampler_signal() : 0;
    struct sigaction widened;
    if (added != 0 && !(action->sa_mask.__val[0] & SIGNAL_BIT(added))) {
        widened = *action;
        widened.sa_mask.__val[0] |= SIGNAL_BIT(added);
        action = &widened;
    } else {
        added = 0;
    }
    int result = real(signal, action, before);
    if (result != 0)
        return result;
    int was_added = added_signals[signal];
    if (before != NULL && was_added != 0)
        before->sa_mask.__val[0] &= ~SIGNAL_BIT(was_added);
    if (action != NULL && added != was_added)
        added_signals[signal] = (uint8_t)added;
    if (is_onstack && !handler_is_samplers(action))
        atomic_fetch_or(&onstack_signals, SIGNAL_BIT(signal));
    return 0;
}

UNCHECKED int onstack_sigaltstack(const stack_t *wanted, stack_t *before)
{
    bool is_small = wanted != NULL && !(wanted->ss_flags & SS_DISABLE) &&
                    wanted->ss_size < SIGNAL_STACK_CRAMPED_BYTES;
    int result = signal_stack_exchange(wanted, before);
    if (result != 0 || !is_small || atomic_exchange(&has_small_stack, true))
        return result;
    for (uint64_t signals = onstack_signals; signals != 0; signals &= signals - 1) {
        int signal = __builtin_ctzll(signals) + 1;
        struct sigaction action;
        if (sigaction(signal, NULL, &action) == 0 && action.sa_flags & SA_ONSTACK)
            sigaction(signal, &action, NULL);
    }
    return 0;
}
