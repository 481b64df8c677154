/* A program that has one thread again forks as such: Python, for one, warns of any other. This
 * comes before the atfork handlers, which may lock an allocator that a leaving thread needs. */
#include "lib/interpose/essential/wrap.h"

#include <errno.h>
#include <pty.h>
#include <unistd.h>

REAL(fork)
REAL(forkpty)

static bool may_try_again(pid_t result)
{
    return result < 0 && errno == EAGAIN && tacho_runtime_hooks_.service_yield_slot();
}

WRAPPER pid_t fork(void)
{
    tacho_runtime_hooks_.service_shed();
    tacho_runtime_hooks_.fork_begin();
    pid_t result = real_fork()();
    if (may_try_again(result))
        result = real_fork()();
    tacho_runtime_hooks_.fork_end(result == 0);
    return result;
}

WRAPPER pid_t forkpty(int *master, char *name, const struct termios *modes,
                      const struct winsize *size)
{
    tacho_runtime_hooks_.service_shed();
    tacho_runtime_hooks_.fork_begin();
    pid_t result = real_forkpty()(master, name, modes, size);
    if (may_try_again(result))
        result = real_forkpty()(master, name, modes, size);
    tacho_runtime_hooks_.fork_end(result == 0);
    return result;
}
