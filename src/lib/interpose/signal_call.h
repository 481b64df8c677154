/* signal() and its System V form, for a signal whose disposition Tacho keeps. */
#pragma once

#include <errno.h>
#include <signal.h>

/* As sigaction(), but the two actions may be one, which spares the caller's stack. */
typedef int action_changer(int number, const struct sigaction *action, struct sigaction *before);

/* `flags` are those that the form implies. */
static inline sighandler_t signal_by_action(action_changer *change, int number,
                                            sighandler_t handler, int flags)
{
    if (handler == SIG_ERR) {
        errno = EINVAL;
        return SIG_ERR;
    }
    struct sigaction action = {.sa_handler = handler, .sa_flags = flags};
    if (!(flags & SA_NODEFER))
        sigaddset(&action.sa_mask, number);
    return change(number, &action, &action) == 0 ? action.sa_handler : SIG_ERR;
}
