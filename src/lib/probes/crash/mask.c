/* A return from a handler and siglongjmp restore the kernel's mask unseen. So the signals are taken
 * to be hidden only while the kernel's mask is still a blanket one.
 */
#include "lib/probes/crash/mask.h"

#include "lib/core/recorder.h"

#include <sys/syscall.h>
#include <unistd.h>

static const uint64_t FAULT_SIGNALS = SIGNAL_BIT(SIGILL) | SIGNAL_BIT(SIGTRAP) |
                                      SIGNAL_BIT(SIGBUS) | SIGNAL_BIT(SIGFPE) | SIGNAL_BIT(SIGSEGV);

static _Atomic uint64_t open_faults;
static _Atomic uint64_t open_others;
static THREAD_LOCAL uint64_t hidden_signals;

void signal_mask_enable(void)
{
    atomic_store(&open_faults, FAULT_SIGNALS);
}

extern __attribute__((weak)) char thread_sanitizer[] __asm__("__tsan_init");

/* ThreadSanitizer blocks every signal while it runs deferred handlers, and keeps the mask to go
 * back to in one place. A sample in there would overwrite that, and leave the thread's signals
 * blocked. */
void signal_mask_keep_open(uint64_t signals)
{
    atomic_store(&open_others, thread_sanitizer != NULL ? 0 : signals & ~SIGNAL_BIT(SIGPWR));
}

/* Sanitizers come here before they are ready for instrumented code. */
UNCHECKED static uint64_t hidden_in(uint64_t kernel_mask)
{
    return mask_is_blanket(kernel_mask) ? hidden_signals : 0;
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
    uint64_t opened =
        how != SIG_UNBLOCK && mask_is_blanket(asked) ? asked & (open_faults | open_others) : 0;
    if (opened == 0 && hidden_signals == 0)
        return real(how, set, before);

    sigset_t passed;
    sigset_t found;
    if (opened != 0) {
        passed = *set;
        passed.__val[0] &= ~opened;
    }
    /* A signal can arrive as soon as the kernel has the new mask. */
    uint64_t was_hidden = hidden_signals;
    hidden_signals |= opened;
    int error = real(how, opened != 0 ? &passed : set, &found);
    if (error != 0) {
        hidden_signals = was_hidden;
        return error;
    }

    uint64_t hidden = mask_is_blanket(found.__val[0]) ? was_hidden : 0;
    if (before != NULL)
        before->__val[0] = found.__val[0] | hidden;
    if (set == NULL)
        return 0;
    if (how != SIG_BLOCK)
        hidden &= how == SIG_UNBLOCK ? ~asked : 0;
    if (how == SIG_UNBLOCK && mask_is_blanket(asked) && hidden != 0) {
        kernel_mask_change(SIG_BLOCK, hidden);
        hidden = 0;
    }
    /* The return of a handler, or a jump, may yet bring the last blanket mask back. */
    bool ends_blanket = how == SIG_BLOCK     ? mask_is_blanket(asked | found.__val[0])
                        : how == SIG_UNBLOCK ? mask_is_blanket(~asked & found.__val[0])
                                             : mask_is_blanket(asked);
    hidden_signals = ends_blanket ? hidden | opened : was_hidden & ~FAULT_SIGNALS;
    return 0;
}

bool signal_mask_reveal(void)
{
    if (hidden_signals == 0 || hidden_in(kernel_mask_change(SIG_BLOCK, 0)) == 0)
        return false;
    kernel_mask_change(SIG_BLOCK, hidden_signals);
    return true;
}

void signal_mask_disable(void)
{
    atomic_store(&open_faults, 0);
    signal_mask_reveal();
    hidden_signals = 0;
    signal_mask_conceal();
}

/* Returns what a blanket mask has that is to be open. */
static uint64_t mask_hide(uint64_t kernel_mask)
{
    uint64_t opened = kernel_mask & (open_faults | open_others);
    hidden_signals |= opened;
    return opened;
}

bool signal_mask_conceal(void)
{
    uint64_t mask = (open_faults | open_others) != 0 ? kernel_mask_change(SIG_BLOCK, 0) : 0;
    uint64_t opened = mask_is_blanket(mask) ? mask_hide(mask) : 0;
    if (opened != 0)
        kernel_mask_change(SIG_UNBLOCK, opened);
    return mask_is_blanket(mask);
}

void signal_mask_conceal_on_return(ucontext_t *context)
{
    if (mask_is_blanket(context->uc_sigmask.__val[0]))
        context->uc_sigmask.__val[0] &= ~mask_hide(context->uc_sigmask.__val[0]);
}

bool signal_mask_hides(const ucontext_t *context, int signal)
{
    uint64_t mask = context->uc_sigmask.__val[0];
    return (hidden_in(mask) & ~mask & SIGNAL_BIT(signal)) != 0;
}

void signal_send_again(int signal, siginfo_t *info)
{
    if (info->si_code == SI_TKILL)
        syscall(SYS_rt_tgsigqueueinfo, getpid(), gettid(), signal, info);
    else if (syscall(SYS_rt_sigqueueinfo, gettid(), signal, info) != 0)
        kill(getpid(), signal);
}

void signal_mask_defer(int signal, siginfo_t *info, ucontext_t *context)
{
    kernel_mask_change(SIG_BLOCK, SIGNAL_BIT(signal));
    context->uc_sigmask.__val[0] |= SIGNAL_BIT(signal);
    signal_send_again(signal, info);
}
