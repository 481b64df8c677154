#include "lib/probes/cpu/hold.h"

#include "lib/probes/cpu/fast_clock.h"
#include "lib/probes/cpu/handler.h"
#include "lib/probes/crash/mask.h"

struct holds holds;
THREAD_LOCAL volatile bool hold_is_own_call;

/* By its usual name, so that a sanitizer knows of the handler. */
int hold_sigaction(int signal, const struct sigaction *action, struct sigaction *before)
{
    hold_is_own_call = true;
    int result = sigaction(signal, action, before);
    hold_is_own_call = false;
    return result;
}

void hold_keep_disposition(int signal, const struct sigaction *action)
{
    holds.dispositions[signal].handler = action->sa_handler;
    holds.dispositions[signal].flags = action->sa_flags;
    holds.dispositions[signal].mask =
        action->sa_mask.__val[0] & ~(SIGNAL_BIT(SIGKILL) | SIGNAL_BIT(SIGSTOP));
}

static void masks_follow(void)
{
    signal_mask_keep_open(holds.held & ~holds.claimed);
}

void hold_forbid(uint64_t signals)
{
    atomic_fetch_or(&holds.claimed, signals);
    masks_follow();
}

void hold_forget(int signal)
{
    atomic_fetch_and(&holds.held, ~SIGNAL_BIT(signal));
    masks_follow();
}

bool hold_take(int signal, bool may_be_ignored)
{
    struct sigaction found;
    if (holds.claimed & SIGNAL_BIT(signal) || hold_sigaction(signal, NULL, &found) != 0)
        return false;
    if (!handler_is_samplers(&found)) {
        hold_forget(signal);
        if (found.sa_handler != SIG_DFL && !(may_be_ignored && found.sa_handler == SIG_IGN))
            return false;
        hold_keep_disposition(signal, &found);
        handler_describe(&found);
        if (hold_sigaction(signal, &found, NULL) != 0)
            return false;
    }
    atomic_fetch_or(&holds.held, SIGNAL_BIT(signal));
    masks_follow();
    return true;
}

int hold_spare(uint64_t avoided)
{
    for (size_t i = 0; i < sizeof SPARE_SIGNALS / sizeof *SPARE_SIGNALS; i++)
        if (!(avoided & SIGNAL_BIT(SPARE_SIGNALS[i])) && hold_take(SPARE_SIGNALS[i], false))
            return SPARE_SIGNALS[i];
    return 0;
}

int hold_choose(int preferred)
{
    if (hold_take(preferred, false))
        return preferred;
    int spare = hold_spare(0);
    return spare == 0 && hold_take(preferred, true) ? preferred : spare;
}

bool hold_is_intact(int signal)
{
    struct sigaction found;
    return hold_sigaction(signal, NULL, &found) != 0 || handler_is_samplers(&found);
}

void hold_release(int signal)
{
    if (!hold_is_intact(signal))
        return;
    hold_forget(signal);
    hold_sigaction(signal, &(struct sigaction){.sa_handler = SIG_IGN}, NULL);
    if (holds.dispositions[signal].handler == SIG_DFL && !fast_clocks_are_open())
        hold_sigaction(signal, &(struct sigaction){.sa_handler = SIG_DFL}, NULL);
}

void hold_release_all(void)
{
    for (uint64_t signals = holds.held; signals != 0; signals &= signals - 1)
        hold_release(__builtin_ctzll(signals) + 1);
}

bool hold_can_outlive_exec(int signal)
{
    return signal == SIGURG && holds.dispositions[signal].handler == SIG_DFL;
}
