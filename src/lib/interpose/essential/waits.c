/* Times waits for children and signals, and notes those for messages, which have no marker. */
#include "lib/interpose/essential/noted.h"

#include <sys/wait.h>

THREAD_LOCAL struct sleep_guard sleep_guard;

#define WRAP_CHILD_IF(applies, name, shown, pid, info) \
    WRAP_WORDS(true, applies, PLAIN_WAIT, name, shown, CALL_CHILD, false, pid, info)

WRAP_CHILD_IF(true, wait, wait4, 0, 0)
WRAP_CHILD_IF(!(c & WNOHANG), waitpid, wait4, a, 0)
WRAP_CHILD_IF(!(b & WNOHANG), wait3, wait4, 0, 0)
WRAP_CHILD_IF(!(c & WNOHANG), wait4, wait4, a, 0)
WRAP_CHILD_IF(!(d & WNOHANG), waitid, waitid, (int)a == P_PID ? b : 0, c)

WRAP_WORDS(true, true, PLAIN_WAIT, pause, pause, CALL_SIGNAL, false, 0, 0)
WRAP_WORDS(true, true, MASKED_WAIT, sigsuspend, sigsuspend, CALL_SIGNAL, true, 0, 0)

#define WRAP_WAIT(name, shown, object) WRAP_NOTED(name, shown, CALL_KIND_COUNT, false, object)

WRAP_WAIT(msgrcv, msgrcv, 0)
WRAP_WAIT(msgsnd, msgsnd, 0)
WRAP_WAIT(semop, semop, 0)
WRAP_WAIT(semtimedop, semop, 0)
WRAP_WAIT(recvmmsg, recvmmsg, a)
WRAP_WAIT(sendmmsg, sendmmsg, a)
