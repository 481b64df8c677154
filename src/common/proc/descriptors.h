/* Learns of a thread's descriptors from /proc, for a reader that does not share them.
 *
 * `directory` is /proc/PID/task, opened. A name is left alone if nothing is found.
 */
#pragma once

#include "common/format/wait.h"

#include <sys/types.h>

/* A file's path, or the kernel's word such as "socket:[123]". */
void descriptor_link(pid_t pid, pid_t tid, int descriptor, char name[WAIT_NAME_BYTES]);

/* The number in "socket:[123]"; 0 for any other name. */
uint64_t socket_inode(const char *name);

/* The next two read tables of the whole machine, which can take milliseconds. */

/* Names a socket by its peer, or else by its own address. */
void socket_find(int directory, pid_t tid, uint64_t inode, char name[WAIT_NAME_BYTES]);

/* The process that took the lock for which `pid` waits on that descriptor; 0 if unknown. */
uint32_t file_lock_holder(int directory, pid_t pid, pid_t tid, int descriptor);
