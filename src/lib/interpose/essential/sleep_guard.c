/* Guards the calls that a signal would cut short and that nothing else wraps. */
#include "lib/interpose/essential/sleep_guard.h"

THREAD_LOCAL struct sleep_guard sleep_guard;

WRAP_GUARDED(pause, false)
WRAP_MASKED(sigsuspend)
WRAP_GUARDED(msgrcv, false)
WRAP_GUARDED(msgsnd, false)
WRAP_GUARDED(semop, false)
WRAP_GUARDED(semtimedop, false)
WRAP_GUARDED(recvmmsg, false)
WRAP_GUARDED(sendmmsg, false)
