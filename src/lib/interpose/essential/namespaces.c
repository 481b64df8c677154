/* The kernel lets only a process with one thread enter some namespaces, so Tacho's threads stop
 * for the call. */
#include "lib/interpose/essential/wrap.h"

#include <errno.h>
#include <sched.h>

REAL(unshare)
REAL(setns)

/* A thread still counts for a moment after it has been joined. */
enum {
    TRIES = 50,
    PAUSE_NS = 1000000
};

static int enter_once(const int *descriptor, int flags)
{
    return descriptor ? real_setns()(*descriptor, flags) : real_unshare()(flags);
}

static bool may_be_for_threads(int result)
{
    return result != 0 && (errno == EINVAL || errno == EUSERS);
}

static int enter(const int *descriptor, int flags)
{
    int saved_errno = errno;
    int result = enter_once(descriptor, flags);
    if (!may_be_for_threads(result) || !tacho_runtime_hooks_.service_leave())
        return result;
    for (int i = 0; i < TRIES; i++) {
        errno = saved_errno;
        result = enter_once(descriptor, flags);
        if (!may_be_for_threads(result))
            break;
        nanosleep(&(struct timespec){0, PAUSE_NS}, NULL);
    }
    tacho_runtime_hooks_.service_return();
    return result;
}

WRAPPER int unshare(int flags)
{
    return enter(NULL, flags);
}

WRAPPER int setns(int descriptor, int type)
{
    return enter(&descriptor, type);
}
