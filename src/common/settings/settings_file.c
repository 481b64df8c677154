#include "common/settings/settings_file.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

enum {
    MAPPED_BYTES = SETTINGS_FILE_BYTES + 2
};

static const char *text_read(int descriptor, char *text)
{
    _Static_assert(SETTINGS_FILE_BYTES == 64 << 10, "the message states the limit");
    struct stat status;
    if (fstat(descriptor, &status) == 0 && !S_ISREG(status.st_mode))
        return "it is not a regular file";
    ssize_t size = read(descriptor, text, SETTINGS_FILE_BYTES + 1);
    if (size < 0)
        return strerrordesc_np(errno);
    if (size > SETTINGS_FILE_BYTES)
        return "the file is larger than the limit, 64 KiB";
    return strlen(text) < (size_t)size ? "the file has NUL bytes; save it as UTF-8" : NULL;
}

const char *settings_file_read(const char *path, char **text)
{
    *text = mmap(NULL, MAPPED_BYTES, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (*text == MAP_FAILED)
        return strerrordesc_np(errno);
    /* Opening a pipe that nobody writes to must not hold up the host. */
    int descriptor = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK | O_NOCTTY);
    const char *problem = descriptor >= 0 ? text_read(descriptor, *text) : strerrordesc_np(errno);
    if (descriptor >= 0)
        close(descriptor);
    if (problem)
        settings_file_free(*text);
    return problem;
}

void settings_file_free(char *text)
{
    munmap(text, MAPPED_BYTES);
}
