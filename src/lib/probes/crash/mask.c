/* A return from a handler and siglongjmp restore the kernel's mask unseen. So the signals are taken
 * to be hidden only while the kernel's mask still has SIGSTKFLT, which nothing but sigfillset()
 * blocks.
 */
#include "lib/probes/crash/mask.h"

#include "lib/core/recorder.h"

#include <sys/syscall.h>
#include <unistd.h>

#define UNCHECKED __attribute__((no_sanitize("address", "thread", "undefined")))

static const uint64_t FAULT_SIGNALS = SIGNAL_BIT(SIGILL) | SIGNAL_BIT(SIGTRAP) |
                                      SIGNAL_BIT(SIGBUS) | SIGNAL_BIT(SIGFPE) | SIGNAL_BIT(SIGSEGV);

static _Atomic bool is_enabled;
static THREAD_LOCAL uint16_t hidden_signals;

void signal_mask_enable(void)
{
    atomic_store(&is_enabled, true);
}

/* Sanitizers come here before they are ready for instrumented code. */
UNCHECKED static uint64_t hidden_in(uint64_t kernel_mask)
{
    return kernel_mask & SIGNAL_BIT(SIGSTKFLT) ? hidden_signals : 0;
}

static uint64_t kernel_mask_change(int how, uint64_t mask)
{
    uint64_t before = 0;
    syscall(SYS_rt_sigprocmask, how, &mask, &before, sizeof mask);
    return before;
}

UNCHECKED int signal_mask_change(__typeof__(&pthread_sigmask) real, int how, const sigset_t *set,
                                 sigset_t *before)
{
    uint64_t asked = set != NULL ? set->__val[0] : 0;
    bool is_blanket = is_enabled && how != SIG_UNBLOCK && asked & SIGNAL_BIT(SIGSTKFLT);
    if (!is_blanket && hidden_signals == 0)
        return real(how, set, before);

    sigset_t passed;
    sigset_t found;
    if (is_blanket) {
        passed = *set;
        passed.__val[0] &= ~FAULT_SIGNALS;
    }
    int error = real(how, is_blanket ? &passed : set, &found);
    if (error != 0)
        return error;

    uint64_t hidden = hidden_in(found.__val[0]);
    if (before != NULL)
        before->__val[0] = found.__val[0] | hidden;
    if (set != NULL && how != SIG_BLOCK)
        hidden &= how == SIG_UNBLOCK ? ~asked : 0;
    if (how == SIG_UNBLOCK && asked & SIGNAL_BIT(SIGSTKFLT) && hidden != 0) {
        kernel_mask_change(SIG_BLOCK, hidden);
        hidden = 0;
    }
    hidden_signals = (uint16_t)(hidden | (is_blanket ? asked & FAULT_SIGNALS : 0));
    return 0;
}

bool signal_mask_reveal(void)
{
    if (hidden_signals == 0 || hidden_in(kernel_mask_change(SIG_BLOCK, 0)) == 0)
        return false;
    kernel_mask_change(SIG_BLOCK, hidden_signals);
    return true;
}

void signal_mask_conceal(void)
{
    uint64_t mask = is_enabled ? kernel_mask_change(SIG_BLOCK, 0) : 0;
    if (!(mask & SIGNAL_BIT(SIGSTKFLT)) || !(mask & FAULT_SIGNALS))
        return;
    hidden_signals = (uint16_t)(mask & FAULT_SIGNALS);
    kernel_mask_change(SIG_UNBLOCK, hidden_signals);
}

bool signal_mask_hides(const ucontext_t *context, int signal)
{
    return (hidden_in(context->uc_sigmask.__val[0]) & SIGNAL_BIT(signal)) != 0;
}
