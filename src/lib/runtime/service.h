/* Tacho's own thread. It does what must not happen on the host's threads, and holds every
 * descriptor in a table of its own, so it never takes a number from the host. It has all signals
 * blocked. */
#pragma once

#include <stdbool.h>

/* Under the profiler's lock. Starting twice or stopping twice does nothing. */
bool service_start(void);
void service_stop(void);

/* Forgets the parent's thread, in a forked child. */
void service_reset(void);

/* Safe in a signal handler. */
bool service_is_running(void);

/* A thread of the program's has run. Safe in a signal handler. */
void service_unpark(void);

/* The calling thread is ending. Should it be the program's last, the process gets this status. */
void service_note_exit(int status);

/* Whether a change of user that libc passes on would go alike on the service thread and the calling
 * one. Safe in a signal handler; changes errno. */
bool service_shares_credentials(void);

/* Has the service thread check every thread now, and waits a short while for that. Without one, the
 * caller does what it can. */
void service_check_now(void);

/* Gives whoever holds the fast clocks a moment to close them. */
void service_await_round(void);

/* Puts the modules that are loaded in the catalogue. Any thread. */
void service_name_modules(void);

/* The start routine of Tacho's threads, for the preload library to know them by. */
void *service_main(void *role);
