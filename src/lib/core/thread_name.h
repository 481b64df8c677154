/* A thread's name, and what the filters in the settings say about it.
 *
 * The newest name wins, whether the program gave it to Tacho or to the kernel, except that the
 * kernel's is ignored while the thread is registered. Functions that change a name take the
 * thread's lock.
 */
#pragma once

#include "common/settings/settings.h"
#include "lib/core/thread.h"

/* Cuts the text between two UTF-8 characters if it is too long. */
struct thread_name thread_name_make(const char *text);

/* Any thread, without a lock. */
struct thread_name thread_name_read(const struct live_thread *thread);

/* For a new thread, before anybody else can see it. */
void thread_name_begin(struct live_thread *thread, const char *kernel_name);

void thread_rename(struct live_thread *thread, const char *name);

/* Tells of the name that the kernel has for the thread now. */
void thread_follow_kernel_name(struct live_thread *thread, const char *kernel_name);
void thread_follow_own_kernel_name(struct live_thread *thread);

/* Sets the filters for names to come. Under the profiler's lock. */
void thread_filters_configure(const struct settings *settings);

/* Applies them to a thread that was named earlier. */
void thread_filter(struct live_thread *thread);
