#include "lib/core/procfs.h"

#include "common/proc/ids.h"

#include <fcntl.h>
#include <stdio.h>
#include <sys/syscall.h>
#include <unistd.h>

/* System calls, because wrappers and sanitizers that track the host's descriptors must not see the
 * service thread's, which have the same numbers. */
bool procfs_read_line(int directory, const char *path, char *text, size_t capacity)
{
    text[0] = '\0';
    long descriptor = syscall(SYS_openat, directory, path, O_RDONLY | O_CLOEXEC);
    if (descriptor < 0)
        return false;
    long length = syscall(SYS_read, descriptor, text, capacity - 1);
    syscall(SYS_close, descriptor);
    if (length <= 0)
        return false;
    text[text[length - 1] == '\n' ? length - 1 : length] = '\0';
    return true;
}

bool procfs_read_task(int directory, pid_t tid, const char *file, char *text, size_t capacity)
{
    char path[32];
    (void)snprintf(path, sizeof path, "%d/%s", proc_thread_shown(directory, tid), file);
    return procfs_read_line(directory, path, text, capacity);
}
