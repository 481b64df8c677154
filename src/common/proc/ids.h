/* Translates between the caller's ids of processes and threads, and those that /proc shows.
 *
 * They differ in a PID namespace whose /proc is still an outer one's, as after `unshare --pid`
 * without `--mount-proc`. There /proc/PID is another process, or none. Otherwise nothing here
 * makes a system call after the first use. An id of 0 means that there is no such task.
 */
#pragma once

#include <stdbool.h>
#include <sys/types.h>

/* Asks the kernel each time, and opens no file. */
bool proc_has_own_ids(void);

/* For a process that may have been forked into another namespace. */
void proc_ids_forget(void);

/* Whether the ids differ. */
bool proc_is_outer(void);

/* The name of a thread's folder in `tasks`, which is its process's /proc/PID/task, opened. */
pid_t proc_thread_shown(int tasks, pid_t tid);

/* The reverse. */
pid_t proc_thread_own(int tasks, pid_t shown);

/* The id of a process that /proc names so, if it is in the caller's very namespace. */
pid_t proc_neighbour_own(pid_t shown);

/* A task's id in its own namespace, from the path of its status file. */
pid_t proc_innermost_id(const char *status_path);

/* The rest opens a pidfd for a process other than the caller, which a host's seccomp filter need
 * not allow. */

/* The name of a process's folder in /proc. It takes a thread too; before Linux 6.9, only one
 * that has been asked about. */
pid_t proc_process_shown(pid_t pid);

/* The reverse, for a name in /proc or a process's id in one of its files. */
pid_t proc_process_own(pid_t shown);

struct proc_path {
    char text[128];
};

/* /proc/PID/task/TID/FILE, or with a tid of 0 /proc/PID/FILE. */
struct proc_path proc_path(pid_t pid, pid_t tid, const char *file);

struct proc_path proc_descriptor_path(pid_t pid, pid_t tid, int descriptor);
