/* Runs in signal handlers. */
#include "lib/probes/crash/handler.h"

#include "lib/core/catalogue.h"
#include "lib/core/latch.h"
#include "lib/core/registry.h"
#include "lib/core/signal_stack.h"
#include "lib/core/thread.h"
#include "lib/probes/cpu/sampler.h"
#include "lib/probes/crash/faults.h"
#include "lib/probes/crash/mask.h"
#include "lib/probes/crash/signal_frame.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

static const uint64_t CRASH_SIGNALS = SIGNAL_BIT(SIGILL) | SIGNAL_BIT(SIGTRAP) |
                                      SIGNAL_BIT(SIGABRT) | SIGNAL_BIT(SIGBUS) |
                                      SIGNAL_BIT(SIGFPE) | SIGNAL_BIT(SIGSEGV) | SIGNAL_BIT(SIGSYS);

enum {
    FLAG_RESTORER = 0x04000000, /* libc adds it to every action, and shows it afterwards */
};

/* libc's own, past Tacho's wrapper and a sanitizer's. */
extern int libc_sigaction(int, const struct sigaction *, struct sigaction *) __asm__("__sigaction");

/* What the program asked for. */
struct disposition {
    sighandler_t handler;
    int64_t flags;
    uint64_t mask;
};

static struct {
    _Atomic uint64_t count;
    struct disposition copies[2];
} dispositions[SIGSYS + 1];

static struct lock *dispositions_lock; /* for writers; in memory that fork wipes */
static _Atomic bool is_installed;
static _Atomic bool is_wrapped; /* the program's sigaction() comes here */

/* A default action needs no signal frame, and Tacho's handler does. So while a handler runs on a
 * small stack, as Rust's does, the signals that it may end with are left to the kernel. Its fault
 * is on record by then. */
static THREAD_LOCAL bool is_cramped;
static _Atomic uint64_t suspended_signals;

static void on_signal(int signal, siginfo_t *info, void *context);

static struct disposition disposition_read(int signal)
{
    struct disposition disposition;
    latch_read(&dispositions[signal].count, dispositions[signal].copies, &disposition,
               sizeof disposition);
    return disposition;
}

static bool is_function(sighandler_t handler)
{
    return handler != SIG_DFL && handler != SIG_IGN;
}

static uint64_t mask_of(const sigset_t *set)
{
    uint64_t mask;
    memcpy(&mask, set, sizeof mask);
    return mask;
}

/* An ignored signal must stay so across exec. A handler of SIGSYS belongs to a sandbox, where any
 * system call of Tacho's could be the next violation. */
static bool is_left_to_kernel(int signal, sighandler_t handler)
{
    return handler == SIG_IGN || (signal == SIGSYS && handler != SIG_DFL);
}

/* With the lock held. */
static int disposition_write(int signal, const struct sigaction *action)
{
    if (is_left_to_kernel(signal, action->sa_handler))
        return libc_sigaction(signal, action, NULL);

    /* A program that has been told of Tacho's handler, and reinstalls it, gets the disposition that
     * Tacho's handler stood in for. */
    struct disposition wanted = disposition_read(signal);
    if (action->sa_sigaction != on_signal)
        wanted = (struct disposition){action->sa_handler, action->sa_flags,
                                      mask_of(&action->sa_mask) &
                                          ~(SIGNAL_BIT(SIGKILL) | SIGNAL_BIT(SIGSTOP))};
    latch_write(&dispositions[signal].count, dispositions[signal].copies, &wanted, sizeof wanted);
    if (is_cramped && wanted.handler == SIG_DFL) {
        atomic_fetch_or(&suspended_signals, SIGNAL_BIT(signal));
        return libc_sigaction(signal, action, NULL);
    }

    struct sigaction ours = {
        .sa_sigaction = on_signal,
        .sa_flags = SA_SIGINFO | SA_ONSTACK |
                    (is_function(wanted.handler) ? (int)wanted.flags & SA_RESTART : SA_RESTART),
    };
    sigfillset(&ours.sa_mask);
    sigdelset(&ours.sa_mask, SIGSYS); /* see lib/core/lock.c */
    return libc_sigaction(signal, &ours, NULL);
}

/* The kernel is asked first, because a raw system call may have replaced the handler. */
static void disposition_show(int signal, struct sigaction *action)
{
    libc_sigaction(signal, NULL, action);
    if (action->sa_sigaction != on_signal)
        return;
    struct disposition shown = disposition_read(signal);
    bool was_ever_set = shown.handler != SIG_DFL || shown.flags != 0 || shown.mask != 0;
    action->sa_handler = shown.handler;
    action->sa_flags = (int)shown.flags | (was_ever_set ? action->sa_flags & FLAG_RESTORER : 0);
    action->sa_restorer = was_ever_set ? action->sa_restorer : NULL;
    action->sa_mask = (sigset_t){0};
    memcpy(&action->sa_mask, &shown.mask, sizeof shown.mask);
}

/* Sanitizers call this before they are ready for instrumented code. */
__attribute__((no_sanitize("address", "thread", "undefined"))) bool crash_takes_signal(int signal)
{
    atomic_store_explicit(&is_wrapped, true, memory_order_relaxed);
    return is_installed && signal > 0 && signal <= SIGSYS && CRASH_SIGNALS & SIGNAL_BIT(signal);
}

int crash_sigaction(int signal, const struct sigaction *action, struct sigaction *before)
{
    struct sigaction wanted = action != NULL ? *action : (struct sigaction){0};
    struct sigaction found;
    int result = 0;
    /* A child of vfork shares this memory, but has handlers of its own. */
    if (action != NULL && registry_owns_region()) {
        lock_take(dispositions_lock, LOCK_SIGNALS);
        disposition_show(signal, &found);
        result = disposition_write(signal, &wanted);
        lock_give(dispositions_lock, LOCK_SIGNALS);
    } else {
        disposition_show(signal, &found);
        if (action != NULL)
            result = libc_sigaction(signal, &wanted, NULL);
    }
    if (before != NULL)
        *before = found;
    return result;
}

/* Installs a default action again, as `is_cramped` now asks. */
static void default_action_renew(int signal)
{
    struct sigaction shown;
    lock_take(dispositions_lock, LOCK_SIGNALS);
    disposition_show(signal, &shown);
    if (shown.sa_handler == SIG_DFL)
        disposition_write(signal, &shown);
    lock_give(dispositions_lock, LOCK_SIGNALS);
}

static void default_actions_resume(void)
{
    is_cramped = false;
    uint64_t signals = suspended_signals != 0 ? atomic_exchange(&suspended_signals, 0) : 0;
    for (; signals != 0; signals &= signals - 1)
        default_action_renew(__builtin_ctzll(signals) + 1);
}

void crash_thread_seen(struct live_thread *thread, uintptr_t sp)
{
    if (fault_thread_seen(thread, sp))
        default_actions_resume();
}

/* The signal stays blocked until the handler has returned, so it arrives with the registers of the
 * fault, and a core file shows those. */
static void signal_resend(int signal, siginfo_t *info, ucontext_t *context)
{
    uint64_t bit = SIGNAL_BIT(signal);
    syscall(SYS_rt_sigprocmask, SIG_BLOCK, &bit, NULL, sizeof bit);
    sigdelset(&context->uc_sigmask, signal);
    if (syscall(SYS_rt_tgsigqueueinfo, getpid(), gettid(), signal, info) != 0)
        tgkill(getpid(), gettid(), signal);
}

static void default_action_take(int signal, siginfo_t *info, ucontext_t *context)
{
    /* The kernel drops what is sent to the first process of a namespace, even by itself. It dies
     * only of an instruction that faults again, as abort()'s last does. */
    bool is_init = getpid() == 1;
    if (is_init && info->si_code <= 0 && !(signal == SIGABRT && info->si_pid == 1))
        return;
    if (is_init && signal == SIGTRAP)
        signal_frame_repeat_trap(context);
    signal_stack_call(fault_kill, info, context);
    libc_sigaction(signal, &(struct sigaction){.sa_handler = SIG_DFL}, NULL);
    signal_resend(signal, info, context);
}

/* Inlined, to add just one frame to a backtrace that the handler prints. */
static inline __attribute__((always_inline)) void
handler_call(int signal, siginfo_t *info, void *context, struct disposition wanted)
{
    int saved_errno = errno;
    if (wanted.flags & SA_RESETHAND) {
        struct sigaction reset;
        disposition_show(signal, &reset);
        reset.sa_handler = SIG_DFL;
        crash_sigaction(signal, &reset, NULL);
    }
    bool is_small = signal_stack_left_bytes(context) < SIGNAL_STACK_CRAMPED_BYTES;
    bool is_tracked =
        fault_handler_begin(info, context, (uintptr_t)__builtin_dwarf_cfa(), is_small);
    if (is_tracked && is_small && registry_owns_region()) {
        is_cramped = true;
        default_action_renew(SIGABRT);
    }
    uint64_t mask = mask_of(&((ucontext_t *)context)->uc_sigmask) | wanted.mask |
                    (wanted.flags & SA_NODEFER ? 0 : SIGNAL_BIT(signal));
    if (is_small && sampler_signal() != 0)
        mask |= SIGNAL_BIT(sampler_signal());
    syscall(SYS_rt_sigprocmask, SIG_SETMASK, &mask, NULL, sizeof mask);
    errno = saved_errno;

    /* The kernel passes all three, whatever the flags say, and some handlers rely on it. */
    ((void (*)(int, siginfo_t *, void *))(void *)wanted.handler)(signal, info, context);

    saved_errno = errno;
    if (is_tracked) {
        fault_handler_end(disposition_read(signal).handler == SIG_DFL);
        default_actions_resume();
    }
    errno = saved_errno;
}

/* Entered as the kernel enters a handler, on the stack that the program's handler expects. */
static void on_signal_moved(int signal, siginfo_t *info, void *context)
{
    struct disposition wanted = disposition_read(signal);
    if (is_function(wanted.handler))
        handler_call(signal, info, context, wanted);
    else
        signal_resend(signal, info, context); /* another thread has just changed it */
}

/* Where a handler's frame does not fit, the kernel raises SIGSEGV, and will not have it caught by
 * the same handler again. */
static void frame_overflow(int signal, siginfo_t *info, ucontext_t *context)
{
    if (signal == SIGSEGV)
        default_action_take(signal, info, context);
    else
        signal_resend(SIGSEGV, &(siginfo_t){.si_signo = SIGSEGV, .si_code = SI_KERNEL}, context);
}

/* Returns the distance by which the frame was moved for the program's handler, or 0 if the signal
 * has been dealt with. */
static __attribute__((noinline)) ptrdiff_t signal_dispatch(int signal, siginfo_t *info,
                                                           ucontext_t *context, uintptr_t cfa)
{
    int saved_errno = errno;
    struct disposition wanted = disposition_read(signal);
    ptrdiff_t distance = 0;
    bool could_not_run = signal_stack_is_ours(&context->uc_stack) && !signal_stack_stands_in() &&
                         stack_is_exhausted(info, context);
    bool is_blocked = signal_mask_hides(context, signal);
    if (is_blocked && info->si_code <= 0) {
        signal_mask_defer(signal, info, context);
    } else if (!is_function(wanted.handler) || could_not_run || is_blocked) {
        default_action_take(signal, info, context);
    } else if (wanted.flags & SA_ONSTACK || !signal_frame_has_left_stack(context, cfa)) {
        handler_call(signal, info, context, wanted);
        return 0;
    } else if ((distance = signal_frame_move_back(context, cfa)) == 0) {
        frame_overflow(signal, info, context);
    }
    errno = saved_errno;
    return distance;
}

__attribute__((no_sanitize("address", "thread"))) static void on_signal(int signal, siginfo_t *info,
                                                                        void *context)
{
    ptrdiff_t distance = signal_dispatch(signal, info, context, (uintptr_t)__builtin_dwarf_cfa());
    if (distance != 0)
        SIGNAL_FRAME_ENTER(on_signal_moved, signal, info, context, distance);
}

/* Without the wrappers the program would see Tacho's handler in place of its own, so only default
 * actions are taken over. */
static void handlers_install(void)
{
    struct sigaction found;
    sigaction(SIGSEGV, NULL, &found); /* sets `is_wrapped` */
    lock_take(dispositions_lock, LOCK_SIGNALS);
    atomic_store(&is_installed, true);
    for (int signal = 1; signal <= SIGSYS; signal++)
        if (CRASH_SIGNALS & SIGNAL_BIT(signal) && libc_sigaction(signal, NULL, &found) == 0 &&
            (is_wrapped || found.sa_handler == SIG_DFL))
            disposition_write(signal, &found);
    lock_give(dispositions_lock, LOCK_SIGNALS);
}

bool crash_handler_remove(void)
{
    if (!is_installed)
        return false;
    signal_mask_disable();
    lock_take(dispositions_lock, LOCK_SIGNALS);
    atomic_store(&is_installed, false);
    for (int signal = 1; signal <= SIGSYS; signal++) {
        struct sigaction found;
        if (CRASH_SIGNALS & SIGNAL_BIT(signal) && libc_sigaction(signal, NULL, &found) == 0 &&
            found.sa_sigaction == on_signal) {
            disposition_show(signal, &found);
            libc_sigaction(signal, &found, NULL);
        }
    }
    atomic_store(&suspended_signals, 0);
    lock_give(dispositions_lock, LOCK_SIGNALS);
    return true;
}

/* Valgrind takes a fault that is sent again for one of its own, and reports faults itself. */
static bool valgrind_is_running(void)
{
    const char *preloaded = getenv("LD_PRELOAD");
    if (preloaded == NULL || strstr(preloaded, "/vgpreload_core") == NULL)
        return false;
    catalogue_notice("Under valgrind a crash is not recorded; valgrind prints its stack.");
    return true;
}

void crash_handler_configure(bool is_wanted)
{
    is_wanted = is_wanted && (is_installed || !valgrind_is_running());
    faults_configure(is_wanted);
    if (!is_wanted || is_installed ||
        (dispositions_lock = recorder_allocate_private(sizeof *dispositions_lock)) == NULL)
        return;
    signal_stacks_enable();
    handlers_install();
    if (is_wrapped)
        signal_mask_enable();
}
