/* Makes system calls itself, for the reason in lib/core/procfs.c. */
#include "common/proc/lines.h"

#include <fcntl.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

enum {
    MAX_BYTES = 1 << 20 /* the caller has other work */
};

bool proc_lines_search(int directory, const char *path, bool (*match)(void *, const char *),
                       void *state)
{
    long descriptor = syscall(SYS_openat, directory, path, O_RDONLY | O_CLOEXEC);
    if (descriptor < 0)
        return false;
    char text[4096];
    size_t kept = 0;
    bool is_found = false;
    for (long total = 0, got; !is_found && total < MAX_BYTES; total += got) {
        got = syscall(SYS_read, descriptor, text + kept, sizeof text - kept);
        if (got <= 0)
            break;
        kept += (size_t)got;
        char *line = text;
        for (char *end; !is_found && (end = memchr(line, '\n', kept)) != NULL; line = end + 1) {
            *end = '\0';
            kept -= (size_t)(end + 1 - line);
            is_found = match(state, line);
        }
        memmove(text, line, kept);
    }
    syscall(SYS_close, descriptor);
    return is_found;
}
