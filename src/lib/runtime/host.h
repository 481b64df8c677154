/* What is known of the program, as far as it decides whether Tacho runs a thread. */
#pragma once

#include <stdbool.h>

/* Once, at the first start. */
void host_examine(void);

/* The rest is safe in a signal handler. */

/* Whether its calls of libc reach Tacho's wrappers. With libtacho.a or after dlopen they do not,
 * and only a thread can then find its threads and its waits. */
bool host_calls_wrappers(void);

bool host_is_preloaded(void);

bool host_uses_libc_allocator(void);

/* Whether it runs under a sanitizer or valgrind, which keep count of threads. */
bool host_is_checked(void);

/* Whether it started as the first process of a PID namespace, or was forked from one that did. */
bool host_began_namespace(void);

/* It has a second thread, which may not have joined the registry yet. */
void host_note_thread(void);
void host_forget_threads(void);
bool host_has_threads(void);

/* Asks the kernel, which also knows the threads that libc starts for timers and aio. Only while
 * Tacho has none. */
void host_count_threads(void);

/* The kernel has refused it a thread or a process. */
void host_note_refusal(void);

/* Whether it has threads of its own, and could not miss the process slot that one more takes. */
bool host_has_room_for_thread(void);
