/* Starts a thread of Tacho's.
 *
 * A sanitizer allocates as a thread begins, and does not lock its allocator around fork. A host
 * that has no threads itself could then fork a child that hangs in malloc. So under a sanitizer the
 * starter waits until the thread has begun, and Tacho allocates nothing on it.
 */
#pragma once

#include <pthread.h>
#include <stdbool.h>

bool own_thread_start(pthread_t *thread, void *(*routine)(void *), void *argument);

/* The routine calls this first. */
void own_thread_has_begun(void);
