/* Runs in signal handlers and wrappers. */
#include "lib/probes/cpu/claims.h"

#include "lib/core/recorder.h"
#include "lib/core/registry.h"
#include "lib/probes/cpu/fast_clock.h"
#include "lib/probes/cpu/handler.h"
#include "lib/probes/cpu/hold.h"
#include "lib/probes/cpu/sampler.h"
#include "lib/probes/crash/mask.h"

#include <errno.h>
#include <sys/syscall.h>
#include <unistd.h>

static _Atomic uint64_t relayed_signals; /* the kernel calls relay() */

/* A clock's signal can arrive after the clock has gone. */
static bool is_from_clock(const siginfo_t *info, bool had_clocks)
{
    return handler_owns(info) || (info->si_code == POLL_IN && had_clocks);
}

/* A clock may have sent the signal while the calling thread was in a handler that blocks it. */
static __attribute__((noinline)) void stale_signals_drop(int signal)
{
    uint64_t bit = SIGNAL_BIT(signal);
    siginfo_t info;
    while (syscall(SYS_rt_sigtimedwait, &bit, &info, &(struct timespec){0}, sizeof bit) > 0) {
        if (!is_from_clock(&info, true)) {
            signal_send_again(signal, &info);
            return;
        }
    }
}

static void signals_claim(uint64_t signals)
{
    hold_forbid(signals);
    int signal = sampler_signal();
    if (signal != 0 && signals & SIGNAL_BIT(signal) && sampler_suspend()) {
        stale_signals_drop(signal);
        sampler_resume();
    }
}

void claims_renew_mask(void)
{
    int signal = sampler_signal();
    sigset_t mask;
    if (signal != 0 && !lock_is_any_held() && pthread_sigmask(SIG_BLOCK, NULL, &mask) == 0 &&
        !sigisemptyset(&mask))
        pthread_sigmask(SIG_SETMASK, &mask, NULL);
}

/* Stands before the program's handler, since other threads may still have the signal open against
 * the program's wish. Ends in a tail call, so that it is in no stack. */
UNCHECKED static void relay(int signal, siginfo_t *info, void *context)
{
    int saved_errno = errno;
    bool is_ours = is_from_clock(info, fast_clocks_are_open() && !sampler_has_fast_clocks());
    bool is_blocked = !is_ours && signal_mask_hides(context, signal);
    if (is_blocked) {
        signal_mask_defer(signal, info, context);
        handler_note_cut_wait();
    }
    errno = saved_errno;
    sighandler_t handler = holds.dispositions[signal].handler;
    if (!is_ours && !is_blocked && handler != SIG_DFL && handler != SIG_IGN)
        ((void (*)(int, siginfo_t *, void *))(void *)handler)(signal, info, context);
}

void claims_receive(int signal, siginfo_t *info, ucontext_t *context)
{
    uint64_t bit = SIGNAL_BIT(signal);
    if (is_from_clock(info, !(holds.claimed & bit) || fast_clocks_are_open()))
        return;
    bool is_blocked = signal_mask_hides(context, signal);
    bool is_fatal =
        holds.dispositions[signal].handler == SIG_DFL && signal != SIGURG && signal != SIGWINCH;
    if (!is_blocked && !is_fatal)
        return;
    if (registry_owns_region())
        signals_claim(bit);
    if (is_blocked) {
        signal_mask_defer(signal, info, context);
        signal_mask_conceal_on_return(context);
        handler_note_cut_wait();
    } else {
        hold_sigaction(signal, &(struct sigaction){.sa_handler = SIG_DFL}, NULL);
        tgkill(getpid(), gettid(), signal);
    }
}

UNCHECKED bool claims_takes_signal(int signal)
{
    return signal > 0 && signal < NSIG && (holds.held | relayed_signals) & SIGNAL_BIT(signal) &&
           !hold_is_own_call;
}

/* The kernel is asked first, because a raw system call may have replaced the handler. Returns
 * whether it has the sampler's. */
static bool disposition_show(__typeof__(&sigaction) real, int signal, struct sigaction *action)
{
    const struct disposition *shown = &holds.dispositions[signal];
    real(signal, NULL, action);
    if (action->sa_sigaction == relay) {
        action->sa_handler = shown->handler;
        action->sa_flags &= shown->flags | ~SA_SIGINFO;
    } else if (handler_is_samplers(action)) {
        *action = (struct sigaction){.sa_handler = shown->handler, .sa_flags = shown->flags};
        action->sa_mask.__val[0] = shown->mask;
        return true;
    }
    return false;
}

static int disposition_change(__typeof__(&sigaction) real, int signal, struct sigaction *action)
{
    bool has_suspended = signal == sampler_signal() && sampler_suspend();
    if (has_suspended)
        stale_signals_drop(signal);
    if (action->sa_handler != SIG_DFL && action->sa_handler != SIG_IGN) {
        hold_keep_disposition(signal, action);
        atomic_fetch_or(&relayed_signals, SIGNAL_BIT(signal));
        action->sa_sigaction = relay;
        action->sa_flags |= SA_SIGINFO;
    }
    int result = real(signal, action, NULL);
    int saved_errno = errno;
    bool was_held = holds.held & SIGNAL_BIT(signal);
    hold_forget(signal);
    if (has_suspended)
        sampler_resume();
    if (was_held)
        claims_renew_mask();
    errno = saved_errno;
    return result;
}

int claims_sigaction(__typeof__(&sigaction) real, int signal, const struct sigaction *action,
                     struct sigaction *before)
{
    int saved_errno = errno;
    struct sigaction wanted = action != NULL ? *action : (struct sigaction){0};
    struct sigaction found;
    bool is_held = disposition_show(real, signal, &found);
    if (before != NULL)
        *before = found;
    if (action == NULL)
        return 0;
    /* A child of vfork shares this memory, but has handlers of its own. */
    if (!registry_owns_region() || wanted.sa_sigaction == relay || handler_is_samplers(&wanted))
        return real(signal, &wanted, NULL);
    /* Shells and spawners reset every signal, which the sampler's handler can stand in for. */
    if (is_held && (wanted.sa_handler == SIG_DFL || wanted.sa_handler == found.sa_handler))
        hold_keep_disposition(signal, &wanted);
    else if (disposition_change(real, signal, &wanted) != 0)
        return -1;
    errno = saved_errno;
    return 0;
}

/* No thread can change another's mask. So one that blocks everything keeps the first spare signal
 * open too, and is still sampled if another makes the sampler move. */
static void spare_prepare(void)
{
    static _Atomic bool is_prepared;
    if (is_prepared || sampler_signal() != SIGURG || !registry_owns_region())
        return;
    int saved_errno = errno;
    is_prepared = true;
    hold_take(SPARE_SIGNALS[0], false);
    errno = saved_errno;
}

/* With nowhere to go, the sampler stays for the threads that do not block its signal. */
static __attribute__((noinline)) void mask_claim(int signal, uint64_t blocked)
{
    int saved_errno = errno;
    if (registry_owns_region() && hold_spare(blocked) != 0) {
        uint64_t spares = 0;
        for (size_t i = 0; i < sizeof SPARE_SIGNALS / sizeof *SPARE_SIGNALS; i++)
            spares |= SIGNAL_BIT(SPARE_SIGNALS[i]);
        signals_claim(SIGNAL_BIT(signal) | (blocked & spares));
    }
    errno = saved_errno;
}

UNCHECKED int claims_mask_change(__typeof__(&pthread_sigmask) real, int how, const sigset_t *set,
                                 sigset_t *before)
{
    int signal = sampler_signal();
    if (holds.held != 0 && lock_is_any_held())
        return real(how, set, before);
    uint64_t blocked = set != NULL && how != SIG_UNBLOCK && signal != 0 ? set->__val[0] : 0;
    if (blocked != 0 && !mask_is_blanket(blocked) && blocked & SIGNAL_BIT(signal))
        mask_claim(signal, blocked);
    else if (mask_is_blanket(blocked) && registry_live_count() > 1)
        spare_prepare();
    return signal_mask_change(real, how, set, before);
}

void claims_mask_conceal(void)
{
    if (!lock_is_any_held() && signal_mask_conceal() &&
        !(holds.held & SIGNAL_BIT(SPARE_SIGNALS[0]))) {
        spare_prepare();
        signal_mask_conceal();
    }
}

int claims_await(const sigset_t *set)
{
    uint64_t awaited = set->__val[0];
    int signal = sampler_signal();
    /* A set of every signal has the spare ones only by chance. */
    int kept = 0;
    if (mask_is_blanket(awaited))
        kept = signal == SPARE_SIGNALS[1] || signal == SPARE_SIGNALS[2] ? signal : SPARE_SIGNALS[0];
    if (kept != 0)
        awaited &= ~SIGNAL_BIT(kept);
    if ((awaited & ~holds.claimed) == 0 || (signal != 0 && !registry_owns_region()))
        return kept;

    int saved_errno = errno;
    bool was_open = (awaited & holds.held) != 0;
    signals_claim(awaited);
    if (was_open)
        claims_renew_mask();
    errno = saved_errno;
    return kept;
}
