/* Sees signals sent, since they end waits. */
#include "lib/interpose/essential/timed.h"

#include "lib/interpose/essential/awaited.h"

#include <signal.h>

/* NOLINTBEGIN(bugprone-macro-parentheses): parameters and arguments bring their own. */
#define WRAP_KILL(name, parameters, arguments, ...)                         \
    REAL(name)                                                              \
    WRAPPER int wrapper_##name parameters __asm__(#name);                   \
    int wrapper_##name parameters                                           \
    {                                                                       \
        if (number == 0 || call_threshold(CALL_SIGNAL) == 0)                \
            return real_##name() arguments;                                 \
        struct wake wake = WAKE_OF(WAKE_SIGNAL, name, number, __VA_ARGS__); \
        return WAKING(wake, real_##name() arguments);                       \
    }
/* NOLINTEND(bugprone-macro-parentheses) */

WRAP_KILL(kill, (pid_t pid, int number), (pid, number), .pid = pid)
WRAP_KILL(killpg, (pid_t group, int number), (group, number), .pid = group > 0 ? -group : 0)
WRAP_KILL(sigqueue, (pid_t pid, int number, union sigval value), (pid, number, value), .pid = pid)
WRAP_KILL(tgkill, (pid_t pid, pid_t tid, int number), (pid, tid, number), .pid = pid, .tid = tid)
WRAP_KILL(pthread_kill, (pthread_t thread, int number), (thread, number),
          .tid = thread_id_of(thread) ?: -1)
WRAP_KILL(pthread_sigqueue, (pthread_t thread, int number, union sigval value),
          (thread, number, value), .tid = thread_id_of(thread) ?: -1)
