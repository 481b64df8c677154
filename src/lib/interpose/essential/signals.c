/* Keeps the sampler's signals from a host that handles, or waits for, the same signal number, and
 * hides the crash handler and its alternate stack. */
#include "lib/interpose/essential/noted.h"
#include "lib/interpose/signal_call.h"

#include <errno.h>
#include <sys/signalfd.h>

REAL(sigaction)
REAL(signal)
REAL(__sysv_signal)
REAL(sigtimedwait)
REAL(signalfd)
REAL(sigpending)
REAL(pthread_sigmask)

static int action_change(int number, const struct sigaction *action, struct sigaction *before)
{
    if (tacho_runtime_hooks_.crash_takes_signal(number))
        return tacho_runtime_hooks_.crash_sigaction(number, action, before);
    if (tacho_runtime_hooks_.claims_takes_signal(number))
        return tacho_runtime_hooks_.claims_sigaction(real_sigaction(), number, action, before);
    return tacho_runtime_hooks_.onstack_sigaction(real_sigaction(), number, action, before);
}

static bool signal_is_taken(int number)
{
    return tacho_runtime_hooks_.crash_takes_signal(number) ||
           tacho_runtime_hooks_.claims_takes_signal(number);
}

WRAPPER int sigaction(int number, const struct sigaction *action, struct sigaction *before)
{
    if (action != NULL && action->sa_flags & SA_ONSTACK &&
        !module_is_shared_by(tacho_runtime_hooks_.find_next, action->sa_handler))
        tacho_runtime_hooks_.signal_stacks_enlarge();
    return action_change(number, action, before);
}

WRAPPER sighandler_t signal(int number, sighandler_t handler)
{
    return signal_is_taken(number) ? signal_by_action(action_change, number, handler, SA_RESTART)
                                   : real_signal()(number, handler);
}

/* What signal() becomes under -std=c11 and its like. */
WRAPPER sighandler_t __sysv_signal(int number, sighandler_t handler) /* NOLINT(*-identifier) */
{
    return signal_is_taken(number)
               ? signal_by_action(action_change, number, handler, SA_RESETHAND | SA_NODEFER)
               : real___sysv_signal()(number, handler);
}

WRAPPER sighandler_t sysv_signal(int number, sighandler_t handler)
{
    return __sysv_signal(number, handler);
}

WRAPPER int sigaltstack(const stack_t *wanted, stack_t *before)
{
    return tacho_runtime_hooks_.sigaltstack(wanted, before);
}

WRAPPER int pthread_sigmask(int how, const sigset_t *set, sigset_t *before)
{
    return tacho_runtime_hooks_.mask_change(real_pthread_sigmask(), how, set, before);
}

WRAPPER int sigprocmask(int how, const sigset_t *set, sigset_t *before)
{
    int error = pthread_sigmask(how, set, before);
    if (error != 0)
        errno = error;
    return error != 0 ? -1 : 0;
}

/* The sampler's can be pending in a handler that blocks it. */
WRAPPER int sigpending(sigset_t *set)
{
    int result = real_sigpending()(set);
    int ours = tacho_runtime_hooks_.signal();
    if (result == 0 && ours != 0)
        sigdelset(set, ours);
    return result;
}

static inline __attribute__((always_inline)) int signal_take(const sigset_t *set, siginfo_t *info,
                                                             const struct timespec *timeout)
{
    if (call_threshold(CALL_SIGNAL) == 0)
        return SLEEP_GUARDED(true, real_sigtimedwait()(set, info, timeout));
    struct timed_call timed;
    timed_init(&timed, CALL_SIGNAL, WAIT_CALL_sigtimedwait, 0);
    timed.has_marker = true;
    timed.detail = (uintptr_t)info;
    return CALL_TIMED(&timed, true, real_sigtimedwait()(set, info, timeout));
}

/* One of ours can only have been pending before the wait, so trying again does not stretch it. */
WRAPPER int sigtimedwait(const sigset_t *set, siginfo_t *info, const struct timespec *timeout)
{
    tacho_runtime_hooks_.claims_await(set);
    siginfo_t taken;
    int number;
    do
        number = signal_take(set, &taken, timeout);
    while (number > 0 && tacho_runtime_hooks_.owns_signal(&taken));
    if (number > 0 && info != NULL)
        *info = taken;
    return number;
}

WRAPPER int sigwaitinfo(const sigset_t *set, siginfo_t *info)
{
    return sigtimedwait(set, info, NULL);
}

WRAPPER int sigwait(const sigset_t *set, int *number)
{
    int taken;
    do
        taken = sigtimedwait(set, NULL, NULL);
    while (taken < 0 && errno == EINTR);
    if (taken < 0)
        return errno;
    *number = taken;
    return 0;
}

WRAPPER int signalfd(int descriptor, const sigset_t *set, int flags)
{
    int kept = tacho_runtime_hooks_.claims_await(set);
    sigset_t wanted = *set;
    if (kept != 0)
        sigdelset(&wanted, kept);
    tacho_runtime_hooks_.timed_calls_watch_signals(&wanted);
    return real_signalfd()(descriptor, &wanted, flags);
}
