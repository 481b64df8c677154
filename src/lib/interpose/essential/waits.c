/* Notes the waits that have no marker: for children, file locks, signals and messages. */
#include "lib/interpose/essential/noted.h"

#include <fcntl.h>
#include <sys/file.h>
#include <sys/wait.h>

THREAD_LOCAL struct sleep_guard sleep_guard;

#define WRAP_WAIT_IF(applies, name, shown, object) \
    WRAP_NOTED_IF(applies, PLAIN_WAIT, name, shown, CALL_KIND_COUNT, false, object)
#define WRAP_WAIT(...) WRAP_WAIT_IF(true, __VA_ARGS__)

WRAP_WAIT(wait, wait4, 0)
WRAP_WAIT_IF(!(c & WNOHANG), waitpid, wait4, a)
WRAP_WAIT_IF(!(b & WNOHANG), wait3, wait4, 0)
WRAP_WAIT_IF(!(c & WNOHANG), wait4, wait4, a)
WRAP_WAIT_IF(!(d & WNOHANG), waitid, waitid, (int)a == P_PID ? b : 0)

WRAP_WAIT_IF(!(b & (LOCK_NB | LOCK_UN)), flock, flock, a)
WRAP_WAIT_IF((int)b == F_SETLKW || (int)b == F_OFD_SETLKW, fcntl, fcntl, a)
WRAP_WAIT_IF((int)b == F_SETLKW || (int)b == F_OFD_SETLKW, fcntl64, fcntl, a)

WRAP_WAIT(pause, pause, 0)
WRAP_MASKED(sigsuspend, sigsuspend, CALL_KIND_COUNT, 0)
WRAP_WAIT(msgrcv, msgrcv, 0)
WRAP_WAIT(msgsnd, msgsnd, 0)
WRAP_WAIT(semop, semop, 0)
WRAP_WAIT(semtimedop, semop, 0)
WRAP_WAIT(recvmmsg, recvmmsg, a)
WRAP_WAIT(sendmmsg, sendmmsg, a)
