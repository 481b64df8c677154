/* Sees a thread rename itself, since no thread of Tacho's may be there to notice, and sees the
 * program prepare a seccomp filter. */
#include "lib/interpose/essential/wrap.h"

#include <stdarg.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <unistd.h>

/* Like libc's, it passes on four arguments however many it was given. */
__attribute__((no_sanitize("address", "thread"))) WRAPPER int prctl(int option, ...)
{
    unsigned long arguments[4];
    va_list rest;
    va_start(rest, option);
    for (int i = 0; i < 4; i++)
        arguments[i] = va_arg(rest, unsigned long);
    va_end(rest);

    if (option == PR_SET_SECCOMP || option == PR_SET_NO_NEW_PRIVS)
        tacho_runtime_hooks_.expect_filter();
    int result =
        (int)syscall(SYS_prctl, option, arguments[0], arguments[1], arguments[2], arguments[3]);
    char name[16];
    if (option == PR_SET_NAME && result == 0 && syscall(SYS_prctl, PR_GET_NAME, name) == 0)
        tacho_runtime_hooks_.thread_renamed(gettid(), name);
    return result;
}
